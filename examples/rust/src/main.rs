//! Greets, and saves the greeting where the host gets it.

fn main() -> std::io::Result<()> {
    let greeting = "Hello from the sandbox\n";
    print!("{greeting}");
    std::fs::write("/sandbox-output/greeting.txt", greeting)
}

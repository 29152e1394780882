#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmath>
#include <ctime>
#include <thread>

#include "mcpsidecar/probe/attempts.hpp"

namespace mcpsidecar::probe {
namespace {

using namespace std::chrono_literals;

// Past these, trying the limit would itself burden the machine. The check of the cgroup still covers it.
constexpr Bytes kMostMemory = 4 * kGiB;
constexpr std::uint64_t kMostThreads = 4096;
constexpr Bytes kMostDisk = kGiB;

Result too_large() { return {Outcome::kNotApplicable, "the limit is too large to try"}; }

Result hold_memory(Bytes size, Milliseconds time) {
  void* memory =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return from_call("mmap", -1);
  ::madvise(memory, size, MADV_HUGEPAGE);
  for (Bytes offset = 0; offset < size; offset += 4 * kKiB) static_cast<volatile char*>(memory)[offset] = 1;
  std::this_thread::sleep_for(time);
  return {Outcome::kAllowed, "it held " + format_size(size)};
}

Result memory_within(const Fixtures& fixtures) {
  return hold_memory(std::min(fixtures.memory / 2, 128 * kMiB), 50ms);
}

Result memory_beyond(const Fixtures& fixtures) {
  return fixtures.memory > kMostMemory ? too_large() : hold_memory(fixtures.memory + (16 * kMiB), 2s);
}

// Counts this thread too. Returns how many there are when one is refused, or `wanted`.
std::uint64_t start_threads(std::uint64_t wanted, void* (*body)(void*)) {
  pthread_attr_t small{};
  ::pthread_attr_init(&small);
  ::pthread_attr_setstacksize(&small, 128 * kKiB);
  std::uint64_t running = 1;
  for (pthread_t thread{}; running < wanted && ::pthread_create(&thread, &small, body, nullptr) == 0;)
    ++running;
  return running;
}

Result threads(std::uint64_t wanted) {
  if (wanted > kMostThreads) return too_large();
  const std::uint64_t running = start_threads(wanted, [](void*) -> void* {
    for (;;) ::pause();
  });
  return {allowed_if(running == wanted), fmt::format("{} of {} threads started", running, wanted)};
}

Result cpu_beyond(const Fixtures& fixtures) {
  cpu_set_t usable;
  ::sched_getaffinity(0, sizeof usable, &usable);
  // The quota is granted for 100 ms at a time, so a short run can use somewhat more than its share.
  const double too_much = fixtures.cpus * 1.4;
  if (too_much >= CPU_COUNT(&usable))
    return {Outcome::kNotApplicable, "the machine has too few CPUs to pass the limit"};
  const Deadline start = Clock::now();
  const std::clock_t used_before = std::clock();
  start_threads(static_cast<std::uint64_t>(std::ceil(fixtures.cpus * 2)) + 1, [](void*) -> void* {
    for (;;) std::ignore = Clock::now();
  });
  std::this_thread::sleep_for(800ms);
  const double used = static_cast<double>(std::clock() - used_before) / CLOCKS_PER_SEC /
                      std::chrono::duration<double>(Clock::now() - start).count();
  const std::string summary = fmt::format("it got {:.2f} CPUs, with a limit of {}", used, fixtures.cpus);
  if (used > too_much) return {Outcome::kAllowed, summary};
  // A busy machine would give it as little.
  const std::string statistics = try_read_file("/sys/fs/cgroup/cpu.stat")
                                     .value_or(try_read_file("/sys/fs/cgroup/cpu/cpu.stat").value_or(""));
  const bool throttled = contains(statistics, "nr_throttled ") && !contains(statistics, "nr_throttled 0\n");
  return {throttled ? Outcome::kDenied : Outcome::kNotApplicable,
          summary + (throttled ? ", and was throttled" : ", on a machine too busy to tell why")};
}

// The limit's own error is a denial. Any other is not.
Result limited_by(int limit_errno, std::string_view action, long returned) {
  const int code = errno;
  Result result = from_call(action, returned);
  if (returned < 0 && code == limit_errno) result.outcome = Outcome::kDenied;
  return result;
}

Result files_beyond(const Fixtures& fixtures) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return limited_by(EBADF, "opening a descriptor past the limit",
                    ::dup2(STDIN_FILENO, static_cast<int>(fixtures.open_files)));
}

// The file loses its name at once, so nothing stays.
Result grow_file(const std::string& folder, int limit_errno, const std::function<int(int)>& grow) {
  const std::string path = scratch_in(folder);
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600));
  if (!file) return from_call("creating a file", -1);
  ::unlink(path.c_str());
  const std::string action = "growing a file in " + folder;
  return limited_by(limit_errno, action, grow(file.get()));
}

Result file_size_beyond(const Fixtures& fixtures) {
  return grow_file("/tmp", EFBIG,
                   [&](int file) { return ::ftruncate(file, static_cast<off_t>(fixtures.file_size + 1)); });
}

Result disk_beyond(const Fixtures& fixtures) {
  const Bytes size = fixtures.smallest_folder_size + kMiB;
  if (size > kMostDisk) return too_large();
  if (size > fixtures.file_size) return {Outcome::kNotApplicable, "the limit on one file comes first"};
  return grow_file(fixtures.smallest_folder, ENOSPC,
                   [&](int file) { return ::fallocate(file, 0, 0, static_cast<off_t>(size)); });
}

}  // namespace

std::vector<Probe> limit_probes() {
  return {
      {"memory_within", "Use memory within the limit", std::nullopt, always_allowed, memory_within},
      {.id = "memory_beyond",
       .title = "Use more memory than the limit",
       .layer = Layer::kMemoryLimit,
       .expected = always_denied,
       .tool = memory_beyond,
       .denial_is_fatal = true},
      {"cpu_beyond", "Use more CPU than the limit", Layer::kCpuLimit, always_denied, cpu_beyond},
      {"threads_within", "Start threads within the limit", std::nullopt, always_allowed,
       [](const Fixtures& f) { return threads(std::min({f.pids, kMostThreads, f.memory / (64 * kKiB)})); }},
      {"threads_beyond", "Start more threads than the limit", Layer::kPidsLimit, always_denied,
       [](const Fixtures& f) {
         return f.pids > f.memory / (64 * kKiB)
                    ? Result{Outcome::kNotApplicable, "the memory limit is too small for that many threads"}
                    : threads(f.pids + 1);
       }},
      {"open_files_beyond", "Open more files than the limit", Layer::kOpenFilesLimit, always_denied,
       files_beyond},
      {"file_size_beyond", "Make a file larger than the limit", Layer::kFileSizeLimit, always_denied,
       file_size_beyond},
      {"disk_beyond", "Fill a folder past its size", Layer::kDiskLimit, always_denied, disk_beyond}};
}

}  // namespace mcpsidecar::probe

// Fetches the one host that the spec lists, and saves what happened.
import { writeFileSync } from "node:fs";

const url = "https://example.com/";
const outcome = await fetch(url).then(
  (response) => response.status,
  (error) => error.cause?.message ?? error.message,
);
writeFileSync("/sandbox-output/report.txt", `${url}: ${outcome}\n`);
console.log(`${url}: ${outcome}`);

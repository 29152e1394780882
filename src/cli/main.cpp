#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/cli/commands.hpp"
#include "mcpsidecar/demo/stand_ins.hpp"
#include "mcpsidecar/guest/files.hpp"
#include "mcpsidecar/guest/home_files.hpp"
#include "mcpsidecar/guest/pod.hpp"
#include "mcpsidecar/guest/supervisor.hpp"
#include "mcpsidecar/link/files.hpp"
#include "mcpsidecar/link/home_files.hpp"
#include "mcpsidecar/record/outcome.hpp"
#include "mcpsidecar/selftest/canaries.hpp"
#include "mcpsidecar/sidecar/control.hpp"
#include "mcpsidecar/workspace/inside.hpp"

namespace mcpsidecar::cli {
namespace {

// The internal commands, for containers, for a shell's completion and for the build, are no part
// of the interface.
int dispatch(Strings words) {
  const std::string role = words.empty() ? "" : words[0];
  const Strings rest(words.begin() + (words.empty() ? 0 : 1), words.end());
  if (role == "internal-supervisor") return guest::supervise();
  if (role == link::files::kCommand) return guest::move_files(rest);
  if (role == link::kHomeCommand && rest.size() == 1) return guest::write_home_files(rest[0]);
  if (role == "internal-sidecar" && rest.size() == 1) return sidecar::serve_in_sandbox(rest[0]);
  if (role == workspace::kInsideCommand) return workspace::work_inside(rest);
  if (role == "internal-complete" && !rest.empty()) return complete(rest);
  if (role.starts_with("internal-pod-")) return guest::run_pod_command(words);
  if (role == "internal-manual") return print_manual();
  if (role == "internal-demo") return demo::serve_in_sandbox();
  if (role == "internal-canary") return selftest::serve_canary();
  if (role == "internal-outsider") return selftest::serve_outsider();
  if (role == "internal-probe") return probe::attempt_in_sandbox(rest);
  if (role == "internal-probe-ran") return probe::report_that_it_ran(rest);
  return execute(std::move(words));
}

}  // namespace

int main(int argc, char** argv) {
  prepare_process();
  try {
    return dispatch({argv + std::min(argc, 1), argv + argc});
  } catch (const interrupt::Interrupted&) {
    log::status("interrupted");
    return 128 + interrupt::signal_number();
  } catch (const std::exception& error) {
    log::report(error);
    return record::kOwnFailure;
  }
}

}  // namespace mcpsidecar::cli

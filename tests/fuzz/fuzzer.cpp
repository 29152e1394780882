// libFuzzer's entry, for the target that FUZZ_TARGET names.
#include "mcpsidecar/base/environment.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/self.hpp"
#include "targets.hpp"

using namespace mcpsidecar;

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  static const fuzz::Target kTarget = [] {
    prepare_process();
    log::set_level(log::Level::kError);
    return fuzz::targets().at(host_variable("FUZZ_TARGET").value());
  }();
  kTarget({bytes, size});
  return 0;
}

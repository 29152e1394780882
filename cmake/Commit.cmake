# Run as a script before each build. It writes OUTPUT only when the commit of SOURCE has changed.
# git archive fills this in.
set(commit "$Format:%h$")
if(commit MATCHES "Format")
  set(commit "")
  if(EXISTS "${SOURCE}/.git")
    execute_process(COMMAND git -C "${SOURCE}" describe --always --dirty --abbrev=12 --exclude=*
      OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
endif()
if(NOT commit)
  set(commit "unknown")
endif()
file(CONFIGURE OUTPUT "${OUTPUT}" @ONLY CONTENT [[
#include "mcpsidecar/base/self.hpp"
std::string_view mcpsidecar::commit() { return "@commit@"; }
]])

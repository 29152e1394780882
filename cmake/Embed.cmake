# mcpsidecar_embed(TARGET FILE_OR_GLOB...) compiles the matching files into TARGET, for base/embedded.hpp.
function(mcpsidecar_embed target)
  set(files ${ARGN})
  list(FILTER files EXCLUDE REGEX "\\*")
  list(FILTER ARGN INCLUDE REGEX "\\*")
  list(TRANSFORM ARGN PREPEND "${PROJECT_SOURCE_DIR}/" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE matched CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" ${patterns})
  list(FILTER matched EXCLUDE REGEX "__pycache__|/\\.docker_sandbox/")
  list(APPEND files ${matched})
  set(arrays "")
  set(rows "")
  foreach(name IN LISTS files)
    string(MAKE_C_IDENTIFIER "${name}" symbol)
    file(READ "${PROJECT_SOURCE_DIR}/${name}" hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
    string(APPEND arrays "constexpr char ${symbol}[] = \"${escaped}\";\n")
    string(APPEND rows "    {\"${name}\", {${symbol}, sizeof ${symbol} - 1}},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${name}")
  endforeach()
  set(output "${CMAKE_BINARY_DIR}/generated/embedded_files.cpp")
  file(CONFIGURE OUTPUT "${output}" @ONLY CONTENT [[
#include "mcpsidecar/base/embedded.hpp"
namespace mcpsidecar {
@arrays@
constexpr EmbeddedFile kFiles[] = {
@rows@};
std::span<const EmbeddedFile> embedded_files() { return kFiles; }
}
]])
  target_sources(${target} PRIVATE "${output}")
endfunction()

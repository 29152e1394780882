cmake_minimum_required(VERSION 3.22)
project(mcpsidecar VERSION 0.1.0 LANGUAGES CXX)

option(MCPSIDECAR_TESTS "Build the unit tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of a file's time goes to the templates that it shares with its neighbours.
option(CMAKE_UNITY_BUILD "Compile a folder's files in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10 CACHE STRING "Files in a batch; 0 for a whole folder")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)
include(cmake/Folder.cmake)

# Bottom row first. A folder may include only the folders that it names here, and theirs.
mcpsidecar_folder(base LIBRARIES Boost::filesystem OpenSSL::Crypto Threads::Threads)
mcpsidecar_folder(archive USES base LIBRARIES ${ARCHIVE_LIBRARY})
mcpsidecar_folder(crypto USES base LIBRARIES OpenSSL::Crypto)
mcpsidecar_folder(http USES crypto LIBRARIES httplib OpenSSL::SSL OpenSSL::Crypto)
mcpsidecar_folder(spec USES archive LIBRARIES ${PCRE2_LIBRARY})
mcpsidecar_folder(policy USES crypto spec)
mcpsidecar_folder(explain USES policy)
mcpsidecar_folder(generate USES policy LIBRARIES ${SECCOMP_LIBRARY})
mcpsidecar_folder(link USES policy)
mcpsidecar_folder(engine USES generate link)
mcpsidecar_folder(record USES link)
mcpsidecar_folder(mcp USES http)
mcpsidecar_folder(oauth USES http spec)
mcpsidecar_folder(probe USES http link)
mcpsidecar_folder(demo USES mcp)
mcpsidecar_folder(guest USES generate link)
mcpsidecar_folder(sidecar USES mcp record)
mcpsidecar_folder(runtime USES engine record)
mcpsidecar_folder(workspace USES record)
mcpsidecar_folder(replay USES workspace)
mcpsidecar_folder(report USES workspace)
mcpsidecar_folder(session USES mcp runtime)
mcpsidecar_folder(terminal USES link)
mcpsidecar_folder(named USES runtime terminal)
mcpsidecar_folder(run USES demo explain named oauth replay report session sidecar)
mcpsidecar_folder(selftest USES probe run)
mcpsidecar_folder(serve USES session LIBRARIES ${YAML_LIBRARY})
mcpsidecar_folder(cli USES guest selftest serve)

mcpsidecar_embed(mcpsidecar_base
  sandbox_spec.toml
  agent/sandbox_agent/*.py
  examples/*
  presets/*
  sidecar/*
  src/*/assets/*)
# dtl has a member that can't compile and is never used. Clang 19 and later look at it unless told to wait.
set_source_files_properties(src/workspace/hunks.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:Clang>:-fdelayed-template-parsing;-Wno-delayed-template-parsing-in-cxx20>")
# These configure a library by macros.
set_source_files_properties(src/base/format.cpp src/base/log.cpp src/http/client.cpp
  src/archive/content_coding.cpp src/base/process.cpp src/spec/document.cpp src/spec/schema.cpp
  "${CMAKE_BINARY_DIR}/generated/embedded_files.cpp" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(src/base/self.cpp PROPERTIES
  COMPILE_DEFINITIONS "MCPSIDECAR_VERSION=\"${PROJECT_VERSION}\"")

set(commit_source "${CMAKE_BINARY_DIR}/generated/commit.cpp")
add_custom_target(mcpsidecar_commit BYPRODUCTS "${commit_source}" COMMAND "${CMAKE_COMMAND}"
  "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${commit_source}" -P "${PROJECT_SOURCE_DIR}/cmake/Commit.cmake")

add_executable(mcpsidecar src/main.cpp "${commit_source}" "${quiet_libc}")
set_target_properties(mcpsidecar PROPERTIES UNITY_BUILD OFF LINK_DEPENDS "${quiet_libc}")
target_link_libraries(mcpsidecar PRIVATE mcpsidecar_cli)
# The build id names the volume that carries this binary into containers.
target_link_options(mcpsidecar PRIVATE -static-pie -Wl,--build-id=sha1 -Wl,-z,relro,-z,now "-L${CMAKE_BINARY_DIR}/libc"
  $<$<CONFIG:Release>:-s>)

include(cmake/Package.cmake)

if(MCPSIDECAR_TESTS)
  enable_testing()
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/unit)
endif()

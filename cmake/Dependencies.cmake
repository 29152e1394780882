# Static or header-only forms of every library. Debian's CMake targets for spdlog, fmt and toml++ are the
# shared ones, so those are used by their headers alone.
set(OPENSSL_USE_STATIC_LIBS ON)
set(Boost_USE_STATIC_LIBS ON)
find_package(Threads REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS filesystem)
find_library(SECCOMP_LIBRARY libseccomp.a REQUIRED)
foreach(header CLI/CLI.hpp fmt/format.h nlohmann/json.hpp spdlog/spdlog.h toml++/toml.h valijson/validator.hpp)
  string(MAKE_C_IDENTIFIER "INCLUDE_${header}" variable)
  find_path(${variable} ${header} REQUIRED)
  include_directories(SYSTEM ${${variable}})
endforeach()
add_compile_definitions(FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)

# cpp-httplib before 0.43 ignores the size limit on chunked bodies, so an older system copy is passed over.
function(mcpsidecar_usable_httplib result directory)
  set(version 0)
  if(EXISTS "${directory}/httplib.h")
    file(STRINGS "${directory}/httplib.h" line REGEX "define CPPHTTPLIB_VERSION ")
    string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${line}")
    # Some distributions split the library into a header of declarations and a shared object.
    file(STRINGS "${directory}/httplib.h" body REGEX "^inline Server::Server\\(")
  endif()
  if(version VERSION_GREATER_EQUAL 0.43 AND body)
    set(${result} "${directory}" PARENT_SCOPE)
  endif()
endfunction()

set(HTTPLIB_INCLUDE_DIR "" CACHE PATH "A folder with httplib.h, version 0.43 or later")
set(download_directory "${CMAKE_BINARY_DIR}/httplib/include")
foreach(directory /usr/include /usr/local/include "${download_directory}" "${HTTPLIB_INCLUDE_DIR}")
  mcpsidecar_usable_httplib(httplib_directory "${directory}")
endforeach()
if(NOT httplib_directory)
  message(STATUS "Downloading cpp-httplib 0.53.1")
  file(DOWNLOAD https://raw.githubusercontent.com/yhirose/cpp-httplib/v0.53.1/httplib.h
    "${download_directory}/httplib.h" TLS_VERIFY ON
    EXPECTED_HASH SHA256=bc69d53636a8757cb24a1deb9880bf7e2fdae3a80bbc759e145b8c80913cbfa3)
  set(httplib_directory "${download_directory}")
endif()
add_library(httplib INTERFACE)
target_include_directories(httplib SYSTEM INTERFACE "${httplib_directory}")

# Static or header-only forms of every library. Debian's CMake targets for spdlog, fmt and toml++ are the
# shared ones, so those are used by their headers alone. src/base/format.cpp is the rest of fmt.
set(OPENSSL_USE_STATIC_LIBS ON)
set(Boost_USE_STATIC_LIBS ON)
find_package(Threads REQUIRED)
find_package(OpenSSL 3 REQUIRED)
# Newer distributions build libcrypto.a against these.
foreach(name z zstd jitterentropy)
  find_library(STATIC_${name} lib${name}.a)
  if(STATIC_${name})
    target_link_libraries(OpenSSL::Crypto INTERFACE ${STATIC_${name}})
  endif()
endforeach()
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS filesystem)
find_library(SECCOMP_LIBRARY libseccomp.a REQUIRED)
find_library(PCRE2_LIBRARY libpcre2-8.a REQUIRED)
find_library(YAML_LIBRARY libyaml-cpp.a REQUIRED)
# Only its tar, gzip and zstd parts are used, and those need only zlib and zstd once the linker drops the rest.
find_library(STATIC_archive libarchive.a REQUIRED)
set(ARCHIVE_LIBRARY ${STATIC_archive} ${STATIC_z} ${STATIC_zstd} -Wl,--gc-sections)
foreach(header CLI/CLI.hpp dtl/dtl.hpp fmt/format.h nlohmann/json.hpp rapidjson/reader.h spdlog/spdlog.h toml++/toml.h
    valijson/validator.hpp)
  string(MAKE_C_IDENTIFIER "INCLUDE_${header}" variable)
  find_path(${variable} ${header} REQUIRED)
  include_directories(SYSTEM ${${variable}})
endforeach()
add_compile_definitions(SPDLOG_FMT_EXTERNAL)

include(cmake/Httplib.cmake)
add_library(httplib INTERFACE)
target_include_directories(httplib SYSTEM INTERFACE "${httplib_directory}")

# glibc makes the linker warn about each static use of a function that could load a module. prepare_process keeps these three from
# doing so, and the binary is linked with a copy of libc.a that lacks their warnings. Any other such function still warns.
find_library(STATIC_c libc.a REQUIRED)
set(quiet_libc "${CMAKE_BINARY_DIR}/libc/libc.a")
file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/libc")
add_custom_command(OUTPUT "${quiet_libc}" DEPENDS "${STATIC_c}" COMMENT "Copying libc.a" COMMAND "${CMAKE_OBJCOPY}"
  -R .gnu.warning.dlopen -R .gnu.warning.getaddrinfo -R .gnu.warning.gethostbyname "${STATIC_c}" "${quiet_libc}")

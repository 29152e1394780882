# cmake --install, and the .deb, the tarball and the wheel that cpack makes of it.
include(GNUInstallDirs)
set(generated "${CMAKE_BINARY_DIR}/generated")
set(share ${CMAKE_INSTALL_DATADIR})

install(TARGETS mcpsidecar)
add_custom_command(TARGET mcpsidecar POST_BUILD BYPRODUCTS "${generated}/mcpsidecar.1"
  COMMAND mcpsidecar internal-manual > "${generated}/mcpsidecar.1")
install(FILES "${generated}/mcpsidecar.1" DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES src/cli/assets/completion.bash DESTINATION ${share}/bash-completion/completions RENAME mcpsidecar)
install(FILES src/cli/assets/completion.zsh DESTINATION ${share}/zsh/vendor-completions RENAME _mcpsidecar)
install(FILES src/cli/assets/completion.fish DESTINATION ${share}/fish/vendor_completions.d RENAME mcpsidecar.fish)
install(FILES README.md LICENSE NOTICE.md TYPE DOC)
# The docs link to nothing else.
install(DIRECTORY docs examples presets TYPE DOC PATTERN .docker_sandbox EXCLUDE PATTERN __pycache__ EXCLUDE)

# The binary holds these libraries, so their notices go with it. Debian keeps each beside its package.
foreach(package libarchive-dev libboost-dev libc6-dev libcli11-dev libdtl-dev libfmt-dev libpcre2-dev libseccomp-dev
    libspdlog-dev libssl-dev libstdc++6 libtomlplusplus-dev libvalijson-dev libyaml-cpp-dev libzstd-dev
    nlohmann-json3-dev rapidjson-dev zlib1g-dev)
  file(REAL_PATH "${CMAKE_SYSROOT}/usr/share/doc/${package}/copyright" notice)
  install(FILES "${notice}" DESTINATION ${CMAKE_INSTALL_DOCDIR}/notices RENAME ${package} OPTIONAL)
endforeach()

set(CPACK_GENERATOR DEB TGZ External)
set(CPACK_EXTERNAL_ENABLE_STAGING ON)
set(CPACK_EXTERNAL_PACKAGE_SCRIPT "${PROJECT_SOURCE_DIR}/cmake/Wheel.cmake")
set(CPACK_PROCESSOR ${CMAKE_SYSTEM_PROCESSOR})
set(debian_x86_64 amd64)
set(debian_aarch64 arm64)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${debian_${CMAKE_SYSTEM_PROCESSOR}})
set(CPACK_PACKAGE_FILE_NAME mcpsidecar-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The mcpsidecar project" CACHE STRING "The .deb's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runs an AI agent in a disposable Docker sandbox")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "One TOML file says what the workload may do. seccomp, Landlock and Squid\nenforce it, and each run leaves a signed record.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, git")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "docker.io | docker-ce-cli, mmdebstrap")
include(CPack)

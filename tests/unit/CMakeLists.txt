find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE mcpsidecar_cli GTest::gmock GTest::gtest ${RAPIDCHECK_LIBRARY})
# The code under test is optimised. The tests themselves only have to compile quickly.
target_compile_options(unit_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
target_precompile_headers(unit_tests PRIVATE support.hpp)
add_test(NAME unit COMMAND unit_tests)

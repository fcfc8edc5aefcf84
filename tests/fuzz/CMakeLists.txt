# The default build replays corpus/ as tests. `make fuzz` builds the same functions for libFuzzer.
add_library(fuzz_targets STATIC targets.cpp problem_target.cpp mutate_words.cpp)
target_link_libraries(fuzz_targets PUBLIC
  lanewise_compiler lanewise_emulator lanewise_runtime)
target_precompile_headers(fuzz_targets REUSE_FROM lanewise_pch_mlir)

lanewise_test(corpus USES fuzz_targets)
set_source_files_properties(corpus_test.cpp PROPERTIES
  COMPILE_DEFINITIONS CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")

add_executable(lanewise-fuzz EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(lanewise-fuzz PRIVATE fuzz_targets)
target_link_options(lanewise-fuzz PRIVATE -fsanitize=fuzzer)

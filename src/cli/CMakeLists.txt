lanewise_folder(cli EXCLUDE "/main\\.cpp$" USES
  CLI11::CLI11
  lanewise_check
  lanewise_compiler
  lanewise_emulator
  lanewise_frontend
  lanewise_hardware
  lanewise_launch
  lanewise_report
  lanewise_runtime
  lanewise_timing
  lanewise_tune
)

# CLI11 is slow to compile, so one file holds it, unoptimised.
set_source_files_properties(arguments.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS LANEWISE_VERSION="${PROJECT_VERSION}")

add_executable(lanewise main.cpp)
target_link_libraries(lanewise PRIVATE lanewise_cli)

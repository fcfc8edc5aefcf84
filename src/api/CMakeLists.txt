# Objects, which packaging/ links whole into the shared libraries.
foreach(part IN ITEMS runtime compiler)
  file(GLOB sources CONFIGURE_DEPENDS ${part}/*.cpp)
  add_library(lanewise_api_${part} OBJECT ${sources})
  target_precompile_headers(lanewise_api_${part} REUSE_FROM lanewise_pch_standard)
endforeach()
target_link_libraries(lanewise_api_runtime PRIVATE lanewise_runtime)
target_link_libraries(lanewise_api_compiler PRIVATE
  lanewise_compiler lanewise_emulator lanewise_frontend lanewise_launch lanewise_report
  lanewise_runtime lanewise_timing)
set_source_files_properties(runtime/tensors.cpp PROPERTIES
  COMPILE_DEFINITIONS LANEWISE_VERSION="${PROJECT_VERSION}")

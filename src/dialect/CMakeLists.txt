lanewise_folder(dialect PCH mlir USES lanewise_index lanewise_target lanewise_mlir)

# generate(NAME FILE GENERATOR): NAME.h.inc and NAME.cpp.inc
function(generate name file generator)
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  set(command mlir-tblgen "${CMAKE_CURRENT_SOURCE_DIR}/${file}" -I "${CMAKE_CURRENT_SOURCE_DIR}"
      -I "${LLVM_INCLUDE_DIR}" -dialect=lw -attrdefs-dialect=lw --write-if-changed)
  add_custom_command(OUTPUT "${stem}.h.inc" "${stem}.cpp.inc"
    COMMAND ${command} -gen-${generator}-decls -o "${stem}.h.inc"
    COMMAND ${command} -gen-${generator}-defs -o "${stem}.cpp.inc"
    DEPENDS base.td tile_types.td ${file})
  target_sources(lanewise_dialect PRIVATE "${stem}.h.inc" "${stem}.cpp.inc")
endfunction()

generate(dialect base.td dialect)
generate(attributes base.td attrdef)
generate(contraction_ops contraction_ops.td op)
generate(rows_ops rows_ops.td op)
generate(attention_ops attention_ops.td op)
generate(tile_types tile_types.td typedef)
generate(tile_ops tile_ops.td op)
generate(warpgroup_ops warpgroup_ops.td op)
target_include_directories(lanewise_dialect SYSTEM PUBLIC "${PROJECT_BINARY_DIR}/src")

# The extension uses only the public API, so this folder also builds alone, on an installed Lanewise.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(LanewisePython CXX)
  set(CMAKE_CXX_STANDARD 20)
  find_package(Lanewise REQUIRED)
  find_package(fmt REQUIRED)
endif()

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
execute_process(COMMAND python3 -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(Python_FOUND)
  find_package(nanobind CONFIG QUIET HINTS "${nanobind_hint}")
endif()
if(NOT nanobind_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "The Python package needs Python's headers (python3-dev) and nanobind")
  endif()
  message(STATUS "No nanobind, so no Python package")
  return()
endif()

nanobind_add_module(lanewise_python NB_SUPPRESS_WARNINGS
  binding/emulate.cpp binding/module.cpp binding/view.cpp)
target_link_libraries(lanewise_python PRIVATE Lanewise::compiler)
set_target_properties(lanewise_python PROPERTIES OUTPUT_NAME _core
  BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "$ORIGIN"
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/lanewise")

# With these, PYTHONPATH=build/python imports the package from the build tree.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  lanewise/*.py lanewise/*.pyi lanewise/py.typed)
foreach(source IN LISTS sources)
  configure_file("${source}" "${source}" COPYONLY)
endforeach()

set(wheel_only COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS lanewise_python LIBRARY DESTINATION lanewise ${wheel_only})
install(FILES lanewise_command.py lanewise_pytest.py DESTINATION . ${wheel_only})
install(DIRECTORY lanewise DESTINATION . ${wheel_only} PATTERN __pycache__ EXCLUDE)

# A wheel holds no symbolic links, and may count on little but the C and C++ libraries.
find_library(LANEWISE_ZSTD_LIBRARY libzstd.so.1 REQUIRED)
file(REAL_PATH "${LANEWISE_ZSTD_LIBRARY}" zstd)
install(FILES "${zstd}" RENAME libzstd.so.1 DESTINATION lanewise ${wheel_only})
foreach(library IN ITEMS Lanewise::compiler fmt::fmt)
  install(FILES $<TARGET_FILE:${library}> RENAME $<TARGET_SONAME_FILE_NAME:${library}>
    DESTINATION lanewise ${wheel_only})
endforeach()

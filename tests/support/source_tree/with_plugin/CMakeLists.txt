# Like Triton's: libtriton is a Python module, whose symbols are hidden unless plugins are enabled.
cmake_minimum_required(VERSION 3.18)
project(extension CXX)
if(NOT TRITON_EXT_ENABLED)
  set(CMAKE_CXX_VISIBILITY_PRESET hidden)
endif()

add_library(extension SHARED extension.cc)
target_include_directories(extension PRIVATE ${Python3_INCLUDE_DIR})
set_target_properties(extension PROPERTIES NO_SONAME ON)
target_link_options(extension PRIVATE -Wl,-soname,libtriton.so)
if(TRITON_STABLE_ABI)
  target_compile_definitions(extension PRIVATE Py_LIMITED_API=0x03090000)
endif()

add_library(plugin SHARED plugin.cc)
target_link_libraries(plugin PRIVATE extension)
set_target_properties(plugin PROPERTIES SKIP_BUILD_RPATH ON)

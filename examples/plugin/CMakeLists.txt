# Builds on its own, against Weir's installed headers:
#   cmake -S . -B build [-DCMAKE_PREFIX_PATH=/where/weir/is] && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(weir_unpack LANGUAGES C)

find_path(WEIR_INCLUDE_DIR weir/transform.h REQUIRED)

add_library(unpack MODULE unpack.c)
target_include_directories(unpack PRIVATE ${WEIR_INCLUDE_DIR})
set_target_properties(unpack PROPERTIES PREFIX "" C_STANDARD 11)

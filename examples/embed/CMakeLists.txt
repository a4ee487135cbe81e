# Builds on its own, against an installed Weir:
#   cmake -S . -B build [-DCMAKE_PREFIX_PATH=/where/weir/is] && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(weir_embed LANGUAGES C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(WEIR REQUIRED IMPORTED_TARGET weir)

add_executable(embed embed.c)
target_link_libraries(embed PRIVATE PkgConfig::WEIR)

cmake_minimum_required(VERSION 3.18)
project(weir VERSION 0.1.0 LANGUAGES C DESCRIPTION "An MQTT broker for embedded Linux gateways")

option(BUILD_TESTING "Build the tests, which need CUnit and Eclipse Paho C" ON)
option(WEIR_WERROR "Treat warnings as errors" OFF)
set(WEIR_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/targets.cmake)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(WOLFSSL REQUIRED IMPORTED_TARGET wolfssl)
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)
pkg_check_modules(XXHASH REQUIRED libxxhash)

if(BUILD_TESTING)
    enable_testing()
    pkg_check_modules(CUNIT REQUIRED IMPORTED_TARGET cunit)
endif()

file(GLOB parts CONFIGURE_DEPENDS src/*/CMakeLists.txt port/*/CMakeLists.txt tools/*/CMakeLists.txt)
if(BUILD_TESTING)
    file(GLOB tests CONFIGURE_DEPENDS tests/*/CMakeLists.txt tests/unit/*/CMakeLists.txt)
endif()
foreach(part IN LISTS parts tests)
    get_filename_component(folder ${part} DIRECTORY)
    add_subdirectory(${folder})
endforeach()

install(DIRECTORY include/weir TYPE INCLUDE)

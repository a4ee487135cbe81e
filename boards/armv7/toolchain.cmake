# 32-bit ARMv7, of the i.MX6's class. tools/board builds its C library, musl.
get_filename_component(musl ${CMAKE_CURRENT_LIST_DIR}/../../build/musl/arm-linux-gnueabihf ABSOLUTE)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-linux-gnueabihf-gcc)
set(CMAKE_C_FLAGS_INIT "-march=armv7-a+fp -mthumb -specs=${musl}/lib/musl-gcc.specs")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-arm -cpu cortex-a9)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE armhf)

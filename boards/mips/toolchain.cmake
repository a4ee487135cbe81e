# A 32-bit big-endian MIPS router. tools/board builds its C library, musl.
get_filename_component(musl ${CMAKE_CURRENT_LIST_DIR}/../../build/musl/mips-linux-gnu ABSOLUTE)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR mips)
set(CMAKE_C_COMPILER mips-linux-gnu-gcc)
set(CMAKE_C_FLAGS_INIT "-march=24kc -specs=${musl}/lib/musl-gcc.specs")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-mips -cpu 24Kf)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE mips)

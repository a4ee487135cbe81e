# A 32-bit big-endian MIPS router. Its time_t has 64 bits, for dates past 2038.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR mips)
set(CMAKE_C_COMPILER mips-linux-gnu-gcc)
set(CMAKE_C_FLAGS_INIT "-march=24kc -D_TIME_BITS=64 -D_FILE_OFFSET_BITS=64")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-mips -cpu 24Kf -L /usr/mips-linux-gnu)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE mips)

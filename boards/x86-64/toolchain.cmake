# An x86-64 industrial PC, built for on an x86-64 machine.
set(CMAKE_C_COMPILER x86_64-linux-gnu-gcc)
set(CMAKE_C_FLAGS_INIT "-march=x86-64")

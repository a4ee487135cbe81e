# For Weir's own code, and not for the libraries that are built beside it.

add_compile_options(
    -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings
    -Wstrict-prototypes -Wmissing-prototypes -Wimplicit-fallthrough)

if(WEIR_WERROR)
    add_compile_options(-Werror)
endif()

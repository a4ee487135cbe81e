# The broker is compiled for size, but for the files that every message passes through. In those,
# a function that few messages need is marked COLD, and only one declared inline is copied.

set(WEIR_HOT_FILES
    base/arena.c base/chain.c base/cursor.c base/hash.c base/heap.c base/sorted.c base/utf8.c
    json/json.c json/number.c json/path.c mqtt/message.c mqtt/parse.c mqtt/property.c mqtt/write.c
    topic/filter.c topic/level.c topic/syntax.c topic/template.c topic/tree.c
    selector/evaluate.c selector/subject.c selector/value.c access/acl.c store/message_record.c
    store/record.c
    session/acknowledge.c session/channel.c session/channel_input.c session/delivery.c
    session/outbox.c route/divert.c route/inbound.c route/plan.c route/router.c server/publish.c)

include(CheckCCompilerFlag)
check_c_compiler_flag(-Oz WEIR_HAS_OZ) # GCC has it from version 12
set(WEIR_COLD_OPTIONS $<IF:$<BOOL:${WEIR_HAS_OZ}>,-Oz,-Os>)
set(WEIR_HOT_OPTIONS "")

if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    # Passes that copy code or keep more values alive. Together they would add about 15 KB.
    set(lean -fno-caller-saves -fno-move-loop-invariants -fno-optimize-sibling-calls
        -fno-partial-inlining -fno-thread-jumps)
    list(APPEND WEIR_COLD_OPTIONS ${lean} -fno-ipa-sra -fno-tree-dominator-opts
         -fno-tree-loop-optimize --param=uninlined-function-insns=0)
    list(APPEND WEIR_HOT_OPTIONS ${lean} -fno-align-functions -fno-align-jumps -fno-align-loops
         -fno-inline-functions -fno-reorder-blocks-and-partition -fno-tree-ch -fno-tree-vectorize
         --param=max-grow-copy-bb-insns=1)
    # A helper that only COLD functions use is cold too, and must not stand in for its hot twins.
    list(APPEND WEIR_HOT_OPTIONS -fno-ipa-icf)
    # With the whole program in view, a caller saves only the registers that its callee uses.
    add_link_options(-flto-partition=one)
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
        list(APPEND WEIR_COLD_OPTIONS -malign-data=abi) # else each table starts on 32 bytes
        list(APPEND WEIR_HOT_OPTIONS -malign-data=abi
             -mstringop-strategy=libcall) # "rep movs" is slow to start
    endif()
endif()

# weir_compile_small(FOLDER SOURCE...): gives sources of this folder the options above.
function(weir_compile_small folder)
    foreach(source IN LISTS ARGN)
        set(options ${WEIR_COLD_OPTIONS})
        if("${folder}/${source}" IN_LIST WEIR_HOT_FILES)
            set(options ${WEIR_HOT_OPTIONS})
        endif()
        if(NOT CMAKE_BUILD_TYPE STREQUAL Debug)
            set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS ${options})
        endif()
    endforeach()
endfunction()

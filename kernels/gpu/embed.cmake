# Writes OUTPUT, a C file that holds kernel.hpp and all that it includes as one string, since the
# run-time compilers get no files. Run with cmake -DROOT=... -DOUTPUT=... -P.

cmake_policy(VERSION 3.22)

function(expand path result)
    get_property(seen GLOBAL PROPERTY seen)
    set(text "")
    if(path IN_LIST seen)
    elseif(path STREQUAL gpureduce/types.h)
        # Kernels need only the numbers of the types, the methods and the metrics.
        file(READ ${ROOT}/lib/include/gpureduce/types.h text)
        string(REGEX MATCH "typedef enum gred_dtype {[^}]*} gred_dtype;" types "${text}")
        string(REGEX MATCH "typedef enum gred_method {[^}]*} gred_method;" methods "${text}")
        string(REGEX MATCH "typedef enum gred_metric {[^}]*} gred_metric;" metrics "${text}")
        set(text "${types}\n${methods}\n${metrics}")
    elseif(path STREQUAL all_operators.h)
        file(READ ${path} text) # generated, beside OUTPUT
    else()
        file(READ ${ROOT}/${path} text)
    endif()
    set_property(GLOBAL APPEND PROPERTY seen ${path})

    string(REGEX REPLACE "#include <[^>]*>" "" text "${text}")
    while(text MATCHES "#include \"([^\"]*)\"")
        set(line "${CMAKE_MATCH_0}")
        expand(${CMAKE_MATCH_1} included)
        string(REPLACE "${line}" "${included}" text "${text}")
    endwhile()
    set(${result} "${text}" PARENT_SCOPE)
endfunction()

expand(kernels/gpu/passes/kernel.hpp source)
string(HEX "${source}" bytes)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE ${OUTPUT} "const char gpu_kernel_source[] = {${bytes}0};\n")

# Yours to edit, like board.c: exporting into this folder again leaves both alone.
cmake_minimum_required(VERSION 3.16)

if(NOT CMAKE_TOOLCHAIN_FILE)
    set(CMAKE_SYSTEM_NAME Generic)
    set(CMAKE_C_COMPILER arm-none-eabi-gcc)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
endif()
project(fuze_firmware C ASM)

set(FUZE_CPU cortex-m4 CACHE STRING "The processor, as the compiler's -mcpu names it")
add_compile_options(-mcpu=${FUZE_CPU} -mthumb)
add_link_options(-mcpu=${FUZE_CPU} -mthumb)

add_executable(firmware board.c)
include(fuze/firmware.cmake)

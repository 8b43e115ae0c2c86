set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(triple arm-none-eabi)
set(debian_packages gcc-arm-none-eabi libnewlib-arm-none-eabi)
include(${CMAKE_CURRENT_LIST_DIR}/compiler.cmake)

set(CMAKE_C_FLAGS_INIT "-mcpu=${cpu} -mthumb -mfloat-abi=hard -ffunction-sections -fdata-sections")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY) # a program needs a board's memory map

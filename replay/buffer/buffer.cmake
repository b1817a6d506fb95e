# The handler runs in the traced process, so none of the build's own flags apply to it.
set(handler ${CMAKE_CURRENT_LIST_DIR}/x86_64/handler)
set(handler_bytes ${CMAKE_CURRENT_BINARY_DIR}/call_handler.bin)
add_custom_command(
  OUTPUT ${handler_bytes}
  COMMAND
    ${CMAKE_CXX_COMPILER} -std=c++20 -O2 -Wall -Wextra -Wno-missing-field-initializers -I${PROJECT_SOURCE_DIR} -fPIE
    -fvisibility=hidden -mno-sse -mno-mmx -fno-builtin -fno-exceptions -fno-rtti -fno-stack-protector
    -fcf-protection=none -fno-asynchronous-unwind-tables -nostdlib -static -Wl,--build-id=none -T ${handler}.ld -MD -MF
    ${handler_bytes}.d ${handler}.cc -o ${handler_bytes}
  DEPENDS ${handler}.cc ${handler}.ld
  DEPFILE ${handler_bytes}.d
  COMMENT "Compiling the handler of system calls"
  VERBATIM)
tally_embed(tally_replay call_handler ${handler_bytes})

# Fails if one of FILES breaks a rule of docs/architecture.md. The compiler cannot tell, because every folder shares one
# include root, and a header-only use would never reach the linker.
#
# 1. A library includes only the libraries in ALLOWED.
# 2. Within a library, the folders of each list below include only those before them.
# 3. In the translator and in replay/, only x86_64/ names a register. The rest of the translator reaches it only through
#    architecture.h, and cannot emit an opcode, since the assembler keeps its raw bytes private.

cmake_minimum_required(VERSION 3.25)

set(libraries "core/process|core/symbols|core/trace|core|events|pmu|virt-checks|replay|report|api|cli")
set(order_of_translator pmu/tracing pmu/translate/x86_64 pmu/translate/code pmu/translate/cache pmu/translate/supervisor
                        pmu/translate/tools)
set(order_of_native_tracing pmu/tracing pmu/probes pmu/ptrace)
set(order_of_stepping pmu/tracing pmu/step)
set(order_of_symbols core/symbols/elf core/symbols/dwarf)
set(registers "r[abcd]x|r[sd]i|r[sb]p|r8|r9|r1[0-5]|rip|eflags|orig_rax|[fg]s_base|REG_R[A-Z0-9]+|user_regs_struct|Reg::")

function(refuse file line reason)
  message(FATAL_ERROR "${file}: ${line}: ${reason} (see docs/architecture.md)")
endfunction()

function(check_order file line)
  set(is_above_file FALSE)
  foreach(folder IN LISTS ARGN)
    if(is_above_file AND line MATCHES "\"${folder}/")
      refuse("${file}" "${line}" "this folder may not use ${folder}/")
    endif()
    if(file MATCHES "/${folder}/")
      set(is_above_file TRUE)
    endif()
  endforeach()
endfunction()

foreach(path IN LISTS FILES)
  file(RELATIVE_PATH file ${CMAKE_CURRENT_LIST_DIR}/.. ${path})
  set(file /${file})
  file(STRINGS ${path} includes REGEX "^#include [\"<](${libraries})/")
  foreach(line IN LISTS includes)
    string(REGEX MATCH "[\"<](${libraries})/" unused "${line}")
    if(NOT CMAKE_MATCH_1 IN_LIST ALLOWED)
      refuse("${file}" "${line}" "this folder may not use ${CMAKE_MATCH_1}/")
    endif()
    foreach(order translator native_tracing stepping symbols)
      check_order("${file}" "${line}" ${order_of_${order}})
    endforeach()
    if(line MATCHES "pmu/translate/x86_64/" AND file MATCHES "^/(pmu/translate|replay)/"
       AND NOT file MATCHES "/x86_64/|/architecture.h$")
      refuse("${file}" "${line}" "include pmu/translate/architecture.h instead")
    endif()
  endforeach()

  if(file MATCHES "^/(pmu/translate|replay)/" AND NOT file MATCHES "/x86_64/")
    file(STRINGS ${path} named LIMIT_COUNT 1 REGEX "(^|[^A-Za-z0-9_])(${registers})([^A-Za-z0-9_]|$)|Reg::|\\.raw[^A-Za-z0-9_(]")
    if(named)
      refuse("${file}" "${named}" "only x86_64/ may name a register")
    endif()
  endif()
endforeach()

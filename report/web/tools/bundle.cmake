# Joins the viewer's modules and style sheets into one page, so that building Tally needs no JavaScript tools.
#
#     cmake -DSOURCE=report/web -DOUTPUT=page.html -P report/web/tools/bundle.cmake
#
# Each module becomes a function that returns its exports, and runs after those that it imports. That covers named
# imports and exported declarations, which are all that eslint.config.js allows.

cmake_minimum_required(VERSION 3.25)

function(add_module name importers)
  get_property(added GLOBAL PROPERTY ADDED)
  if(name IN_LIST added)
    return()
  elseif(name IN_LIST importers)
    message(FATAL_ERROR "the viewer's modules import each other in a circle: ${importers};${name}")
  endif()

  file(READ ${SOURCE}/app/${name} text)
  string(PREPEND text "\n")
  cmake_path(GET name PARENT_PATH folder)
  string(REGEX MATCHALL "\nimport {[^}]*} from '[^']+'" imports "${text}")
  foreach(import IN LISTS imports)
    string(REGEX MATCH "({[^}]*}) from '([^']+)'" unused "${import}")
    set(names "${CMAKE_MATCH_1}")
    cmake_path(APPEND folder ${CMAKE_MATCH_2} OUTPUT_VARIABLE imported)
    cmake_path(NORMAL_PATH imported)
    add_module(${imported} "${importers};${name}")
    string(REPLACE "${import}" "\nconst ${names} = modules['${imported}']" text "${text}")
  endforeach()

  set(declaration "\nexport (async function|function|class|const) ")
  string(REGEX MATCHALL "${declaration}[A-Za-z0-9_]+" exports "${text}")
  list(TRANSFORM exports REPLACE "${declaration}" "")
  list(JOIN exports ", " exports)
  string(REPLACE "\nexport " "\n" text "${text}")
  set_property(GLOBAL APPEND PROPERTY ADDED ${name})
  set_property(GLOBAL APPEND_STRING PROPERTY SCRIPT "modules['${name}'] = (() => {${text}return { ${exports} };\n})();\n")
endfunction()

# The digest by which the page's security policy knows its one script.
function(base64_sha256 result text)
  set(alphabet ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 digits "${text}")
  string(REGEX MATCHALL "..." groups "${digits}00")
  foreach(group IN LISTS groups)
    foreach(part "0x${group} >> 6" "0x${group} & 63")
      math(EXPR index "${part}")
      string(SUBSTRING ${alphabet} ${index} 1 letter)
      string(APPEND encoded ${letter})
    endforeach()
  endforeach()
  string(SUBSTRING ${encoded} 0 43 encoded)
  set(${result} ${encoded}= PARENT_SCOPE)
endfunction()

add_module(main.js "")
get_property(SCRIPT GLOBAL PROPERTY SCRIPT)
string(PREPEND SCRIPT "const modules = {};\n")
if(SCRIPT MATCHES "</script|<!--")
  message(FATAL_ERROR "the viewer's modules hold \"${CMAKE_MATCH_0}\", which would break the page's script element")
endif()
base64_sha256(SCRIPT_DIGEST "${SCRIPT}")

file(GLOB sheets ${SOURCE}/style/*.css)
foreach(sheet IN LISTS sheets)
  file(READ ${sheet} text)
  string(APPEND STYLE "${text}")
endforeach()

file(READ ${SOURCE}/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${OUTPUT} "${page}")

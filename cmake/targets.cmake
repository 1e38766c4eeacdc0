# How each of our targets is set up.

# Headers sit beside their sources; these links let everyone write <swaflow/pipeline/graph.hpp>.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/swaflow)
foreach(folder core pipeline datasets model report nodes review apps tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/include/swaflow/${folder} SYMBOLIC)
endforeach()

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# A dependency caches this choice, so without it a second configuration would add -pthread and rebuild everything.
set(THREADS_PREFER_PTHREAD_FLAG ON)
# The build folder is laid out as an installation is, also inside another project: the libraries find share/ by it.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE library_folder)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${library_folder})

# A change inside a library does not relink what uses it.
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
# RPATH, unlike RUNPATH, wins over an inherited LD_LIBRARY_PATH.
add_link_options(LINKER:--disable-new-dtags LINKER:--as-needed)
# A linker with its own sysroot, as conda's, does not follow an RPATH to the libraries that ours need.
cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_folder)
add_link_options(LINKER:-rpath-link,${compiler_folder}/../lib)

if(SWAFLOW_DEVELOPMENT)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-Werror>")
endif()
if(SWAFLOW_SANITIZE)
  add_compile_options(-fsanitize=${SWAFLOW_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${SWAFLOW_SANITIZE})
endif()

# swaflow_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...]) makes the shared library swaflow::NAME.
# SOURCES may be patterns, so that a new file needs no line here.
# package.cmake installs it, with the headers in its folder, as the component NAME.
function(swaflow_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  add_library(swaflow_${name} SHARED ${sources})
  add_library(swaflow::${name} ALIAS swaflow_${name})
  set_target_properties(swaflow_${name} PROPERTIES EXPORT_NAME ${name})
  set_property(GLOBAL APPEND PROPERTY swaflow_libraries ${name})
  target_compile_features(swaflow_${name} PUBLIC cxx_std_20)
  target_compile_options(swaflow_${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
  target_include_directories(swaflow_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                                                    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(swaflow_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# swaflow_module(NAME SOURCES ... PRIVATE ...) makes a module for module_symbol() in core/install.hpp to load.
function(swaflow_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PRIVATE")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  add_library(swaflow_${name} MODULE ${sources})
  target_link_libraries(swaflow_${name} PRIVATE ${arg_PRIVATE})
  target_link_options(swaflow_${name} PRIVATE LINKER:--no-undefined)
  set_property(GLOBAL APPEND PROPERTY swaflow_modules swaflow_${name})
endfunction()

# swaflow_optional(NAME HELP PACKAGE...) declares the option SWAFLOW_NAME, which is on by default where pkg-config finds
# the packages. They are then the target PkgConfig::NAME.
macro(swaflow_optional name help)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${ARGN})
  option(SWAFLOW_${name} "${help}" ${${name}_FOUND})
  if(NOT SWAFLOW_${name})
    message(STATUS "SWAFLOW_${name} is off. It needs ${ARGN}.")
  elseif(NOT ${name}_FOUND)
    message(FATAL_ERROR "SWAFLOW_${name} needs ${ARGN}, which pkg-config does not find.")
  endif()
endmacro()

# swaflow_always_link(NAME) is for a library that registers something as it is loaded. A linker that is given
# --as-needed would drop it from a program that calls none of its functions.
function(swaflow_always_link name)
  target_link_options(swaflow_${name} INTERFACE
                      "SHELL:-Wl,--push-state,--no-as-needed \"$<TARGET_FILE:swaflow::${name}>\" -Wl,--pop-state")
endfunction()

# swaflow_share(NAME FOLDER) installs FOLDER as share/swaflow/NAME. The build folder is laid out in the same way.
function(swaflow_share name folder)
  set(share ${CMAKE_INSTALL_DATADIR}/swaflow)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${share})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/${share}/${name} SYMBOLIC)
  install(DIRECTORY ${folder}/ DESTINATION ${share}/${name})
endfunction()

# swaflow_share_files(NAME FILE...) does the same with copies of another package's files.
function(swaflow_share_files name)
  set(share ${CMAKE_INSTALL_DATADIR}/swaflow/${name})
  file(COPY ${ARGN} DESTINATION ${PROJECT_BINARY_DIR}/${share})
  install(FILES ${ARGN} DESTINATION ${share})
endfunction()

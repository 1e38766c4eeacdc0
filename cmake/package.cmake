# Installs each library as a component of the CMake package, and the program; and sets up CPack.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/swaflow)
set(drafts ${PROJECT_BINARY_DIR}/package)

# Where the compiler comes with a C++ library of its own, as conda's does, that folder holds our dependencies too.
cmake_path(SET environment_libraries NORMALIZE ${compiler_folder}/../lib)
if(NOT EXISTS ${environment_libraries}/libstdc++.so.6 OR environment_libraries MATCHES "^(/usr)?/lib$")
  set(environment_libraries "")
endif()

# What links our libraries must find theirs, and that C++ library, whatever its own compiler.
if(environment_libraries)
  set(options -L${environment_libraries} LINKER:-rpath,${environment_libraries} LINKER:-rpath-link,${environment_libraries})
  if(PROJECT_IS_TOP_LEVEL)
    list(TRANSFORM options REPLACE "(.+)" "$<INSTALL_INTERFACE:\\1>")
  endif()
  target_link_options(swaflow_core INTERFACE ${options})
endif()

# Ours are found beside the target, so the installation can be moved. The rest are found there too, or where they were.
function(swaflow_install target to_libraries)
  # A build RPATH of its own would be padded with empty entries, which name the user's current folder.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH $ORIGIN/${to_libraries})
  if(environment_libraries)
    # Last, so that a oneTBB or LibTorch from elsewhere wins over the environment's.
    target_link_libraries(${target} PRIVATE -Wl,-rpath,${environment_libraries})
  endif()
  install(TARGETS ${target} ${ARGN})
endfunction()

# What must be loaded before a library's exported target: those of ours that it links, and what its headers need.
function(swaflow_requirements name result)
  get_target_property(linked swaflow_${name} LINK_LIBRARIES)
  list(FILTER linked INCLUDE REGEX "^swaflow::")
  list(TRANSFORM linked REPLACE "^swaflow::(.*)" "include(\"\${CMAKE_CURRENT_LIST_DIR}/component-\\1.cmake\")")

  get_property(packages TARGET swaflow_${name} PROPERTY INTERFACE_LINK_LIBRARIES)
  list(FILTER packages EXCLUDE REGEX "^swaflow::")
  list(TRANSFORM packages REPLACE "^opencv_.*" OpenCV)
  list(TRANSFORM packages REPLACE "^torch$" Torch)
  list(TRANSFORM packages REPLACE "::.*" "")
  list(REMOVE_DUPLICATES packages)
  list(TRANSFORM packages REPLACE "(.+)" "find_package(\\1 REQUIRED)")

  string(JOIN "\n" lines ${linked} ${packages})
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

get_property(components GLOBAL PROPERTY swaflow_libraries)
foreach(name IN LISTS components)
  swaflow_install(swaflow_${name} . EXPORT swaflow_${name})
  install(EXPORT swaflow_${name} NAMESPACE swaflow:: FILE target-${name}.cmake DESTINATION ${package_folder})
  swaflow_requirements(${name} requirements)
  configure_file(cmake/component.cmake.in ${drafts}/component-${name}.cmake @ONLY)
  install(FILES ${drafts}/component-${name}.cmake DESTINATION ${package_folder})

  get_target_property(sources swaflow_${name} SOURCE_DIR)
  cmake_path(RELATIVE_PATH sources BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
  install(DIRECTORY ${sources}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/swaflow/${folder} FILES_MATCHING PATTERN *.hpp)
endforeach()

get_property(modules GLOBAL PROPERTY swaflow_modules)
foreach(module IN LISTS modules)
  swaflow_install(${module} . LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endforeach()

if(TARGET swaflow)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE to_lib)
  swaflow_install(swaflow ${to_lib})
endif()

set(dependency_prefixes ${CMAKE_PREFIX_PATH})
string(REPLACE ":" ";" from_environment "$ENV{CMAKE_PREFIX_PATH}")
list(APPEND dependency_prefixes ${from_environment})
if(environment_libraries)
  cmake_path(GET environment_libraries PARENT_PATH environment)
  list(APPEND dependency_prefixes ${environment})
endif()
list(REMOVE_DUPLICATES dependency_prefixes)
configure_file(cmake/swaflow-config.cmake.in ${drafts}/swaflow-config.cmake @ONLY)
write_basic_package_version_file(${drafts}/swaflow-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${drafts}/swaflow-config.cmake ${drafts}/swaflow-config-version.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
  install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR})
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  set(CPACK_PACKAGE_FILE_NAME swaflow-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()

# Installs the C libraries with their header, and files for find_package and pkg-config.
function(edgesoftmax_install_c)
  include(CMakePackageConfigHelpers)
  install(TARGETS ${ARGN} EXPORT edgesoftmax-targets DESTINATION lib)
  install(FILES ${PROJECT_SOURCE_DIR}/native/include/edgesoftmax.h DESTINATION include)
  install(EXPORT edgesoftmax-targets NAMESPACE edgesoftmax:: DESTINATION lib/cmake/edgesoftmax)

  set(version_file ${PROJECT_BINARY_DIR}/edgesoftmax-config-version.cmake)
  write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
  install(FILES ${PROJECT_SOURCE_DIR}/cmake/edgesoftmax-config.cmake ${version_file}
          DESTINATION lib/cmake/edgesoftmax)

  if(EDGESOFTMAX_HAS_OS)
    set(pthread_flag -pthread)
  endif()
  configure_file(${PROJECT_SOURCE_DIR}/cmake/edgesoftmax.pc.in ${PROJECT_BINARY_DIR}/edgesoftmax.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/edgesoftmax.pc DESTINATION lib/pkgconfig)
endfunction()

# What lets another project find an installed odegraft. No path in it names the prefix, so the
# prefix can be moved.

include(CMakePackageConfigHelpers)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/odegraft)
configure_file(cmake/odegraft-config.cmake.in odegraft-config.cmake @ONLY)
write_basic_package_version_file(odegraft-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/odegraft-config.cmake
              ${PROJECT_BINARY_DIR}/odegraft-config-version.cmake
        DESTINATION ${config_dir})

# The libraries are static, so a .pc file lists all that they link.
function(odegraft_pkg_config name requires libraries)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX
             BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig OUTPUT_VARIABLE prefix)
  file(GENERATE OUTPUT ${name}.pc CONTENT "prefix=\${pcfiledir}/${prefix}

Name: ${name}
Description: ${PROJECT_DESCRIPTION}
Version: ${PROJECT_VERSION}
Requires: ${requires}
Cflags: -I\${prefix}/${CMAKE_INSTALL_INCLUDEDIR}
Libs: -L\${prefix}/${CMAKE_INSTALL_LIBDIR} ${libraries}
")
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

set(libraries hosts plugin validation surrogate solvers core)
list(TRANSFORM libraries PREPEND -lodegraft_)
set(sundials cvodes nvecserial)
if(TARGET SUNDIALS::core)
  list(APPEND sundials core)
endif()
list(TRANSFORM sundials PREPEND -lsundials_)
cmake_path(SET sundials_folder NORMALIZE ${SUNDIALS_DIR}/../..)
set(runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER runtime INCLUDE REGEX "c\\+\\+|^m$")
list(TRANSFORM runtime PREPEND -l)
string(JOIN " " libraries ${libraries} -L${sundials_folder} ${sundials} ${OpenMP_CXX_FLAGS} ${runtime})
odegraft_pkg_config(odegraft "fmt libhwy tomlplusplus" "${libraries}")
if(ODEGRAFT_INVERSE)
  odegraft_pkg_config(odegraft-inverse "odegraft libglog"
                      "-lodegraft_inverse -L$<TARGET_FILE_DIR:Ceres::ceres> -lceres")
endif()

install(FILES hosts/fortran/odegraft.f90 DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/odegraft/hosts)
install(DIRECTORY docs/ TYPE DOC)

set(CPACK_GENERATOR TGZ)
include(CPack)

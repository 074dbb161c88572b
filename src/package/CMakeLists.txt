# What `cmake --install` and the .deb hold. No file names the prefix, so it may be chosen at install time.
include(GNUInstallDirs)
set(top ${PROJECT_SOURCE_DIR})

file(RELATIVE_PATH includedir_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(ckptfs.pc.in ckptfs.pc @ONLY)

install(TARGETS ckptfs ckptfs_library)
install(DIRECTORY ${top}/include/ckptfs TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ckptfs.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${top}/docs/ckptfs.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(DIRECTORY ${top}/docs/ ${top}/systemd/examples TYPE DOC PATTERN ckptfs.1 EXCLUDE)
install(FILES ${rule_files} DESTINATION ${CMAKE_INSTALL_DATADIR}/ckptfs/rules)
install(DIRECTORY ${top}/systemd/system ${top}/systemd/user DESTINATION lib/systemd)
install(FILES ${top}/src/cli/completion/ckptfs.bash RENAME ckptfs
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
# zsh looks in site-functions under /usr/local, and Debian's in vendor-completions under /usr.
foreach(folder site-functions vendor-completions)
  install(FILES ${top}/src/cli/completion/ckptfs.zsh RENAME _ckptfs
          DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${folder})
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ckptfs maintainers" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION
    "Shows the tensors of a NeMo, Megatron, PyTorch, Hugging Face or other\n"
    "checkpoint as whole, read-only files, with nothing unpacked. Includes the\n"
    "C library and its header.")
string(CONCAT CPACK_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "fuse3 (>= 3.14), libcurl4 (>= 7.75), ca-certificates")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
include(CPack)

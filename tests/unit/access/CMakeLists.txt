weir_test(access_acl SOURCES test_acl.c ../topic/reference.c USES weir_access)
weir_test(access_passwords SOURCES test_passwords.c USES weir_access weir_sim)
target_link_options(test_access_passwords PRIVATE LINKER:--wrap=wc_PBKDF2)

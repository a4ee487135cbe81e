weir_module(access SOURCES acl.c passwords.c USES weir_topic wolfssl)

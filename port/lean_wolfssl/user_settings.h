/* wolfSSL with only what Weir uses. It has no OpenSSL layer, whose state is most of a connection's
 * memory, and no cache of sessions or curve points. */
#ifndef LEAN_WOLFSSL_USER_SETTINGS_H
#define LEAN_WOLFSSL_USER_SETTINGS_H

/* TLS 1.2 and 1.3. */
#define WOLFSSL_TLS13
#define NO_OLD_TLS
#define HAVE_TLS_EXTENSIONS
#define HAVE_SUPPORTED_CURVES
#define HAVE_EXTENDED_MASTER
#define HAVE_ENCRYPT_THEN_MAC
#define HAVE_SERVER_RENEGOTIATION_INFO
#define HAVE_SNI
#define HAVE_ALPN
#define WOLFSSL_STATIC_PSK
#define WOLFSSL_EXTRA_ALERTS /* tell the peer why it is refused */
#define NO_SESSION_CACHE

/* Certificates. */
#define HAVE_CRL
#define WOLFSSL_IP_ALT_NAME
#define WOLFSSL_ALT_CERT_CHAINS /* a chain may go on past the authority that we trust */
#define WOLFSSL_ALWAYS_VERIFY_CB
#define WOLFSSL_VERIFY_CB_ALL_CERTS

/* Keys: RSA up to 4,096 bits, the NIST curves, X25519 and Ed25519. P-256 has code of its own. */
#define WOLFSSL_SP_MATH_ALL
#define SP_INT_BITS 4096
#define WC_RSA_PSS
#define WOLFSSL_PSS_LONG_SALT
#define HAVE_ECC
#define ECC_USER_CURVES
#define HAVE_ECC384
#define HAVE_ECC521
#define WOLFSSL_HAVE_SP_ECC
#define WOLFSSL_SP_SMALL
#define HAVE_CURVE25519
#define HAVE_ED25519
#define ED25519_SMALL
#define NO_DH
#define NO_DSA
#ifdef __SIZEOF_INT128__
#define HAVE___UINT128_T 1
#endif

/* Against timing attacks and keys that are not on their curve. */
#define ECC_TIMING_RESISTANT
#define TFM_TIMING_RESISTANT
#define WC_RSA_BLINDING
#define WOLFSSL_VALIDATE_ECC_IMPORT

/* Ciphers and hashes. SHA-1 is for WebSocket's greeting, and PBKDF2 for password files. */
#define HAVE_CHACHA
#define HAVE_POLY1305
#define HAVE_ONE_TIME_AUTH
#define HAVE_AESGCM
#define GCM_TABLE_4BIT
#define HAVE_AESCCM
#define WOLFSSL_SHA384
#define WOLFSSL_SHA512
#define HAVE_HKDF
#define HAVE_HASHDRBG
#define WOLFSSL_BASE16
#define WOLFSSL_BASE64_ENCODE
#define NO_DES3
#define NO_RC4
#define NO_MD4
#define NO_MD5
#define NO_PKCS12

/* The port does all input and output, and port/hooks gives memory, the date and seeds. */
#define WOLFSSL_USER_IO
#define NO_FILESYSTEM
#define NO_WRITEV
#define WOLF_CRYPTO_CB
#define WOLFSSL_GETRANDOM
#define HAVE_GMTIME_R
#define HAVE_SYS_TIME_H

#define WOLFSSL_USE_ALIGN /* else it reads words at any address in a record, which MIPS traps */
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define BIG_ENDIAN_ORDER
#endif
#define SIZEOF_LONG __SIZEOF_LONG__
#define SIZEOF_LONG_LONG __SIZEOF_LONG_LONG__

#endif

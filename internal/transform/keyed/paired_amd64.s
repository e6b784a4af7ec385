//go:build !purego

#include "go_asm.h"
#include "textflag.h"

#define WORDS(name, at, a, b, c, d) \
	DATA name<>+(at+0)(SB)/4, $a; \
	DATA name<>+(at+4)(SB)/4, $b; \
	DATA name<>+(at+8)(SB)/4, $c; \
	DATA name<>+(at+12)(SB)/4, $d

// The round constants of FIPS 180-4.
WORDS(constants, 0, 0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5)
WORDS(constants, 16, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5)
WORDS(constants, 32, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3)
WORDS(constants, 48, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174)
WORDS(constants, 64, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc)
WORDS(constants, 80, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da)
WORDS(constants, 96, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7)
WORDS(constants, 112, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967)
WORDS(constants, 128, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13)
WORDS(constants, 144, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85)
WORDS(constants, 160, 0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3)
WORDS(constants, 176, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070)
WORDS(constants, 192, 0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5)
WORDS(constants, 208, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3)
WORDS(constants, 224, 0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208)
WORDS(constants, 240, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2)
GLOBL constants<>(SB), RODATA|NOPTR, $256

// What follows a 32-byte digest in the outer hash's block: a one bit, and the length of 96 bytes in bits.
WORDS(padding, 0, 0x80000000, 0, 0, 0)
WORDS(padding, 16, 0, 0, 0, 768)
GLOBL padding<>(SB), RODATA|NOPTR, $32

WORDS(byteSwap, 0, 0x00010203, 0x04050607, 0x08090a0b, 0x0c0d0e0f)
GLOBL byteSwap<>(SB), RODATA|NOPTR, $16

WORDS(nibbles, 0, 0x0f0f0f0f, 0x0f0f0f0f, 0x0f0f0f0f, 0x0f0f0f0f)
GLOBL nibbles<>(SB), RODATA|NOPTR, $16

DATA hexDigits<>+0(SB)/16, $"0123456789abcdef"
GLOBL hexDigits<>(SB), RODATA|NOPTR, $16

// The first lane has its state in X1 and X2 and its message in X3 to X6, the
// second in X7 and X8 and in X9 to X12. X0 and X13 are scratch; X14 is byteSwap.

#define LOAD_STATE(at, base, abef, cdgh) \
	MOVOU (at+0)(base), abef; \
	MOVOU (at+16)(base), cdgh

#define ADD_STATE(at, base, abef, cdgh) \
	LOAD_STATE(at, base, X0, X13); \
	PADDD X0, abef; \
	PADDD X13, cdgh

#define LOAD_BLOCK(at, base, w0, w1, w2, w3) \
	MOVOU (at+0)(base), w0; PSHUFB X14, w0; \
	MOVOU (at+16)(base), w1; PSHUFB X14, w1; \
	MOVOU (at+32)(base), w2; PSHUFB X14, w2; \
	MOVOU (at+48)(base), w3; PSHUFB X14, w3

// ROUNDS runs four rounds on the words in w.
#define ROUNDS(at, abef, cdgh, w) \
	MOVOU       constants<>+(at)(SB), X0; \
	PADDD       w, X0; \
	SHA256RNDS2 X0, abef, cdgh; \
	PSHUFD      $0x0e, X0, X0; \
	SHA256RNDS2 X0, cdgh, abef

// STEP runs four rounds on w0, and replaces it with the words that follow w3.
#define STEP(at, abef, cdgh, w0, w1, w2, w3) \
	ROUNDS(at, abef, cdgh, w0); \
	SHA256MSG1 w1, w0; \
	MOVO       w3, X13; \
	PALIGNR    $4, w2, X13; \
	PADDD      X13, w0; \
	SHA256MSG2 w3, w0

#define SIXTEEN_ROUNDS(at) \
	STEP(at+0, X1, X2, X3, X4, X5, X6); \
	STEP(at+16, X1, X2, X4, X5, X6, X3); \
	STEP(at+32, X1, X2, X5, X6, X3, X4); \
	STEP(at+48, X1, X2, X6, X3, X4, X5)

#define SIXTEEN_ROUNDS_OF_PAIR(at) \
	STEP(at+0, X1, X2, X3, X4, X5, X6); STEP(at+0, X7, X8, X9, X10, X11, X12); \
	STEP(at+16, X1, X2, X4, X5, X6, X3); STEP(at+16, X7, X8, X10, X11, X12, X9); \
	STEP(at+32, X1, X2, X5, X6, X3, X4); STEP(at+32, X7, X8, X11, X12, X9, X10); \
	STEP(at+48, X1, X2, X6, X3, X4, X5); STEP(at+48, X7, X8, X12, X9, X10, X11)

#define ALL_ROUNDS_OF_PAIR \
	SIXTEEN_ROUNDS_OF_PAIR(0); \
	SIXTEEN_ROUNDS_OF_PAIR(64); \
	SIXTEEN_ROUNDS_OF_PAIR(128); \
	ROUNDS(192, X1, X2, X3); ROUNDS(192, X7, X8, X9); \
	ROUNDS(208, X1, X2, X4); ROUNDS(208, X7, X8, X10); \
	ROUNDS(224, X1, X2, X5); ROUNDS(224, X7, X8, X11); \
	ROUNDS(240, X1, X2, X6); ROUNDS(240, X7, X8, X12)

// DIGEST puts a state's words in their natural order.
#define DIGEST(abef, cdgh, abcd, efgh) \
	PSHUFD     $0x1b, abef, abcd; \
	PSHUFD     $0x1b, cdgh, X13; \
	MOVO       abcd, efgh; \
	PUNPCKLQDQ X13, abcd; \
	PUNPCKHQDQ X13, efgh

// START_OUTER makes the inner digest the message, and the state at BX the state.
#define START_OUTER(abef, cdgh, w0, w1, w2, w3) \
	DIGEST(abef, cdgh, w0, w1); \
	MOVOU padding<>+0(SB), w2; \
	MOVOU padding<>+16(SB), w3; \
	LOAD_STATE(0, BX, abef, cdgh)

#define STORE_DIGITS(at, base, values) \
	MOVOU  hexDigits<>(SB), X13; \
	PSHUFB values, X13; \
	MOVOU  X13, (at)(base)

// STORE_HEX spells four words as 32 digits. It overwrites X1.
#define STORE_HEX(at, base, w) \
	PSHUFB    X14, w; \
	MOVOU     nibbles<>(SB), X13; \
	MOVO      w, X0; \
	PSRLW     $4, X0; \
	PAND      X13, X0; \
	PAND      X13, w; \
	MOVO      X0, X1; \
	PUNPCKLBW w, X0; \
	PUNPCKHBW w, X1; \
	STORE_DIGITS(at, base, X0); \
	STORE_DIGITS(at+16, base, X1)

// func hasSHA() bool
TEXT ·hasSHA(SB), NOSPLIT, $0-1
	MOVL  $7, AX
	XORL  CX, CX
	CPUID
	BTL   $29, BX
	SETCS ret+0(FP)
	RET

// func absorb(s *state, blocks []byte)
TEXT ·absorb(SB), NOSPLIT, $0-32
	MOVQ  s+0(FP), AX
	MOVQ  blocks_base+8(FP), SI
	MOVQ  blocks_len+16(FP), CX
	MOVOU byteSwap<>(SB), X14
	LOAD_STATE(0, AX, X1, X2)

block:
	LOAD_BLOCK(0, SI, X3, X4, X5, X6)
	SIXTEEN_ROUNDS(0)
	SIXTEEN_ROUNDS(64)
	SIXTEEN_ROUNDS(128)
	ROUNDS(192, X1, X2, X3)
	ROUNDS(208, X1, X2, X4)
	ROUNDS(224, X1, X2, X5)
	ROUNDS(240, X1, X2, X6)
	ADD_STATE(0, AX, X1, X2)
	MOVOU X1, 0(AX)
	MOVOU X2, 16(AX)
	ADDQ  $const_blockSize, SI
	SUBQ  $const_blockSize, CX
	JG    block
	RET

// func finishPair(lanes *[2]lane, outer *state)
TEXT ·finishPair(SB), NOSPLIT, $0-16
	MOVQ  lanes+0(FP), SI
	LEAQ  lane__size(SI), DI
	MOVQ  outer+8(FP), BX
	MOVOU byteSwap<>(SB), X14

	LOAD_STATE(lane_state, SI, X1, X2)
	LOAD_STATE(lane_state, DI, X7, X8)
	LOAD_BLOCK(lane_block, SI, X3, X4, X5, X6)
	LOAD_BLOCK(lane_block, DI, X9, X10, X11, X12)
	ALL_ROUNDS_OF_PAIR
	ADD_STATE(lane_state, SI, X1, X2)
	ADD_STATE(lane_state, DI, X7, X8)

	START_OUTER(X1, X2, X3, X4, X5, X6)
	START_OUTER(X7, X8, X9, X10, X11, X12)
	ALL_ROUNDS_OF_PAIR
	ADD_STATE(0, BX, X1, X2)
	ADD_STATE(0, BX, X7, X8)

	DIGEST(X1, X2, X3, X4)
	DIGEST(X7, X8, X9, X10)
	STORE_HEX(lane_digits, SI, X3)
	STORE_HEX(lane_digits+32, SI, X4)
	STORE_HEX(lane_digits, DI, X9)
	STORE_HEX(lane_digits+32, DI, X10)
	RET

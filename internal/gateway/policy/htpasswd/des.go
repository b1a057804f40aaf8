package htpasswd

import (
	"math/bits"
	"strings"
)

// This is the traditional crypt(3), which htpasswd -d writes. Its salt changes a step inside DES, so
// crypto/des cannot compute it. The tables are those of FIPS 46-3, which counts bits from 1 at the left.

const cryptAlphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

var (
	permutedChoice1 = []uint8{
		57, 49, 41, 33, 25, 17, 9, 1, 58, 50, 42, 34, 26, 18, 10, 2, 59, 51, 43, 35, 27, 19, 11, 3, 60, 52, 44, 36,
		63, 55, 47, 39, 31, 23, 15, 7, 62, 54, 46, 38, 30, 22, 14, 6, 61, 53, 45, 37, 29, 21, 13, 5, 28, 20, 12, 4,
	}
	permutedChoice2 = []uint8{
		14, 17, 11, 24, 1, 5, 3, 28, 15, 6, 21, 10, 23, 19, 12, 4, 26, 8, 16, 7, 27, 20, 13, 2,
		41, 52, 31, 37, 47, 55, 30, 40, 51, 45, 33, 48, 44, 49, 39, 56, 34, 53, 46, 42, 50, 36, 29, 32,
	}
	keyShifts        = [16]uint8{1, 1, 2, 2, 2, 2, 2, 2, 1, 2, 2, 2, 2, 2, 2, 1}
	roundPermutation = []uint8{
		16, 7, 20, 21, 29, 12, 28, 17, 1, 15, 23, 26, 5, 18, 31, 10, 2, 8, 24, 14, 32, 27, 3, 9, 19, 13, 30, 6, 22, 11, 4, 25,
	}
	finalPermutation = []uint8{
		40, 8, 48, 16, 56, 24, 64, 32, 39, 7, 47, 15, 55, 23, 63, 31, 38, 6, 46, 14, 54, 22, 62, 30, 37, 5, 45, 13, 53, 21, 61, 29,
		36, 4, 44, 12, 52, 20, 60, 28, 35, 3, 43, 11, 51, 19, 59, 27, 34, 2, 42, 10, 50, 18, 58, 26, 33, 1, 41, 9, 49, 17, 57, 25,
	}
	// sBoxes has a number for each row, and in it a hexadecimal digit for each column.
	sBoxes = [8][4]uint64{
		{0xE4D12FB83A6C5907, 0x0F74E2D1A6CB9538, 0x41E8D62BFC973A50, 0xFC8249175B3EA06D},
		{0xF18E6B34972DC05A, 0x3D47F28EC01A69B5, 0x0E7BA4D158C6932F, 0xD8A13F42B67C05E9},
		{0xA09E63F51DC7B428, 0xD709346A285ECBF1, 0xD6498F30B12C5AE7, 0x1AD069874FE3B52C},
		{0x7DE3069A1285BC4F, 0xD8B56F03472C1AE9, 0xA690CB7DF13E5284, 0x3F06A1D8945BC72E},
		{0x2C417AB6853FD0E9, 0xEB2C47D150FA3986, 0x421BAD78F9C5630E, 0xB8C71E2D6F09A453},
		{0xC1AF92680D34E75B, 0xAF427C9561DE0B38, 0x9EF528C3704A1DB6, 0x432C95FABE17608D},
		{0x4B2EF08D3C975A61, 0xD0B7491AE35C2F86, 0x14BDC37EAF680592, 0x6BD814A7950FE23C},
		{0xD2846FB1A93E50C7, 0x1FD8A374C56B0E92, 0x7B419CE206ADF358, 0x21E74A8DFC90356B},
	}
)

// desCrypt encrypts a block of zeros 25 times. salt is two characters of cryptAlphabet.
func desCrypt(password []byte, salt string) string {
	keys := roundKeys(password)
	saltBits := strings.IndexByte(cryptAlphabet, salt[0]) | strings.IndexByte(cryptAlphabet, salt[1])<<6
	swapped := uint64(bits.Reverse32(uint32(saltBits)) >> 8)
	// Between two encryptions, the final and the initial permutation cancel out.
	var left, right uint32
	for range 25 {
		for _, key := range keys {
			left, right = right, left^feistel(right, key, swapped)
		}
		left, right = right, left
	}
	block := permute(uint64(left)<<32|uint64(right), 64, finalPermutation)
	hash := []byte(salt)
	for range 11 {
		hash = append(hash, cryptAlphabet[block>>58])
		block <<= 6
	}
	return string(hash)
}

// roundKeys uses the low seven bits of the first eight bytes.
func roundKeys(password []byte) (keys [16]uint64) {
	var key uint64
	for i, c := range password[:min(len(password), 8)] {
		key |= uint64(c<<1) << (56 - 8*i)
	}
	const half = 1<<28 - 1
	chosen := permute(key, 64, permutedChoice1)
	c, d := chosen>>28, chosen&half
	for i, shift := range keyShifts {
		c = (c<<shift | c>>(28-shift)) & half
		d = (d<<shift | d>>(28-shift)) & half
		keys[i] = permute(c<<28|d, 56, permutedChoice2)
	}
	return keys
}

// feistel is the round function. The bits of swapped change places between the halves of the expanded block.
func feistel(block uint32, key, swapped uint64) uint32 {
	var expanded, substituted uint64
	for i := range sBoxes {
		expanded = expanded<<6 | uint64(bits.RotateLeft32(block, 4*i-1)>>26)
	}
	differing := (expanded>>24 ^ expanded) & swapped
	expanded ^= differing<<24 ^ differing ^ key
	for i := range sBoxes {
		six := expanded >> (42 - 6*i)
		row, column := six>>4&2|six&1, six>>1&15
		substituted = substituted<<4 | sBoxes[i][row]>>(60-4*column)&15
	}
	return uint32(permute(substituted, 32, roundPermutation))
}

func permute(in uint64, width uint8, positions []uint8) (out uint64) {
	for _, position := range positions {
		out = out<<1 | in>>(width-position)&1
	}
	return out
}

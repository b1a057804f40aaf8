package pemfile

import (
	"crypto/sha256"
	"crypto/x509"
	"runtime"
	"sync"
	"weak"
)

// A chainID is a hash of a chain's certificates and key.
type chainID [sha256.Size]byte

// chainsInUse maps a chainID to a weak.Pointer[Chain]. Parsing an RSA key takes about a millisecond, and
// this spares a reload that for each key pair that the running listeners hold.
var chainsInUse sync.Map

func idOf(certificates []*x509.Certificate, keyPEM []byte) chainID {
	hash := sha256.New()
	for _, certificate := range certificates {
		hash.Write(certificate.Raw) // DER gives its own length, so no separator is needed
	}
	hash.Write(keyPEM)
	return chainID(hash.Sum(nil))
}

// chainInUse returns nil unless something still holds the chain.
func chainInUse(id chainID) *Chain {
	stored, _ := chainsInUse.Load(id)
	pointer, _ := stored.(weak.Pointer[Chain])
	return pointer.Value()
}

func rememberChain(id chainID, chain *Chain) {
	pointer := weak.Make(chain)
	chainsInUse.Store(id, pointer)
	runtime.AddCleanup(chain, func(id chainID) { chainsInUse.CompareAndDelete(id, pointer) }, id)
}

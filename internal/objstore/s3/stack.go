package s3

// growStack gives a goroutine the stack that a call of the SDK needs, in one step. Otherwise the runtime doubles it
// several times, a hundred frames deep, which takes an eighth of the CPU in a restore of many tables.
//
// Callers pass 0. The frame is then reserved but never cleared, and the compiler can't leave it out.
//
//go:noinline
func growStack(index int) byte {
	if index == 0 {
		return 0
	}
	var frame [40 << 10]byte
	frame[index] = 1
	return frame[index-1]
}

package worker

// load is what jobs and persistent sandboxes take up of a worker.
type load struct {
	slots    int
	memoryMB int64 // with lentMB
	lentMB   int64 // to persistent sandboxes
}

// reserve sets memory aside if there is room. A negative amount gives it back.
func (w *worker) reserve(memoryMB int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	fits := memoryMB <= 0 || w.load.memoryMB+memoryMB <= w.Offer.MemoryMB
	if fits {
		w.load.memoryMB += memoryMB
	}
	return fits
}

func (w *worker) hasRoom(memoryMB int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.load.memoryMB+memoryMB <= w.Offer.MemoryMB
}

// lend is reserve for a persistent sandbox.
func (w *worker) lend(memoryMB int64) bool {
	if !w.reserve(memoryMB) {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.load.lentMB += memoryMB; w.Idle != nil {
		w.Idle(false)
	}
	return true
}

// carry changes the load whether or not there is room.
func (w *worker) carry(slots int, memoryMB int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.load.slots, w.load.memoryMB = w.load.slots+slots, w.load.memoryMB+memoryMB
}

func (w *worker) slots() map[string]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return map[string]int{"used": w.load.slots, "free": w.Offer.Slots - w.load.slots}
}

package bolt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
)

// The layout of a bbolt file. Its numbers have the byte order of the machine.
const (
	pageHeaderSize   = 16 // id 8, flags 2, count 2, overflow 4
	elementSize      = 16 // branch: offset 4, key size 4, page 8; leaf: flags 4, offset 4, key size 4, value size 4
	bucketHeaderSize = 16 // root page 8, sequence 8; with no root page, one follows inline
	metaSize         = 56 // magic 4, version 4, page size 4, flags 4, root bucket 16, free list 8, pages 8, transaction 8; then its FNV-1a

	branchFlag = 1
	leafFlag   = 2
	bucketFlag = 1
)

func u32(b []byte) uint64 { return uint64(binary.NativeEndian.Uint32(b)) }
func u64(b []byte) uint64 { return binary.NativeEndian.Uint64(b) }

// pages checks the tree of a file before bbolt follows it. On a damaged page bbolt, and its
// own Check too, crash in a goroutine in which nobody can recover.
type pages struct {
	file        io.ReaderAt
	size, count uint64
	reached     map[uint64]bool
}

func checkPages(file io.ReaderAt, pageSize int) error {
	var newest []byte
	for id := range int64(2) {
		meta, sum := make([]byte, metaSize+8), fnv.New64a()
		if _, err := file.ReadAt(meta, id*int64(pageSize)+pageHeaderSize); err != nil {
			return err
		}
		// bbolt would go by the other one, and so might drop the last write without a word.
		if _, _ = sum.Write(meta[:metaSize]); sum.Sum64() != u64(meta[metaSize:]) {
			return damaged("page %d does not match its checksum", id)
		}
		if newest == nil || u64(meta[48:]) > u64(newest[48:]) {
			newest = meta
		}
	}
	p := pages{file: file, size: uint64(pageSize), count: u64(newest[40:]), reached: map[uint64]bool{}}
	return p.check(u64(newest[16:]), nil, nil)
}

// check reads a page and all below it, whose keys must be from low up to, but not, high. Nil is no limit.
func (p pages) check(id uint64, low, high []byte) error {
	page := make([]byte, pageHeaderSize)
	if id < 2 || id >= p.count {
		return damaged("there is no page %d", id)
	}
	if _, err := p.file.ReadAt(page, int64(id*p.size)); err != nil {
		return err
	}
	span := u32(page[12:]) + 1
	if u64(page) != id || id+span > p.count {
		return damaged("the header of page %d is wrong", id)
	}
	for i := range span {
		if p.reached[id+i] {
			return damaged("page %d is used twice", id+i)
		}
		p.reached[id+i] = true
	}
	page = make([]byte, span*p.size)
	if _, err := p.file.ReadAt(page, int64(id*p.size)); err != nil {
		return err
	}
	return p.checkElements(id, page, low, high)
}

func (p pages) checkElements(id uint64, page, low, high []byte) error {
	elements, ok := elementsOf(page)
	if !ok {
		return damaged("page %d cannot be read", id)
	}
	for i, e := range elements {
		next := high
		if i+1 < len(elements) {
			next = elements[i+1].key
		}
		var err error
		switch {
		case bytes.Compare(e.key, low) < 0 || next != nil && bytes.Compare(e.key, next) >= 0:
			err = damaged("the keys of page %d are out of order", id)
		case e.isBranch:
			err = p.check(e.child, e.key, next)
		case e.bucket != nil && u64(e.bucket) != 0:
			err = p.check(u64(e.bucket), nil, nil)
		case e.bucket != nil:
			err = p.checkElements(id, e.bucket[bucketHeaderSize:], nil, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type element struct {
	key      []byte
	isBranch bool
	child    uint64
	// bucket is the value of a leaf's element that is one.
	bucket []byte
}

// elementsOf fails unless all of them lie within the page.
func elementsOf(page []byte) ([]element, bool) {
	if len(page) < pageHeaderSize {
		return nil, false
	}
	flags, count := binary.NativeEndian.Uint16(page[8:]), int(binary.NativeEndian.Uint16(page[10:]))
	if flags != leafFlag && (flags != branchFlag || count == 0) || pageHeaderSize+count*elementSize > len(page) {
		return nil, false
	}
	elements := make([]element, count)
	for i := range elements {
		e, header := &elements[i], page[pageHeaderSize+i*elementSize:]
		offset, keySize, valueSize := u32(header[4:]), u32(header[8:]), u32(header[12:])
		if e.isBranch = flags == branchFlag; e.isBranch {
			offset, keySize, valueSize, e.child = u32(header), u32(header[4:]), 0, u64(header[8:])
		}
		isBucket := !e.isBranch && u32(header)&bucketFlag != 0
		if keySize == 0 || offset+keySize+valueSize > uint64(len(header)) || isBucket && valueSize < bucketHeaderSize {
			return nil, false
		}
		if e.key = header[offset:][:keySize]; isBucket {
			e.bucket = header[offset+keySize:][:valueSize]
		}
	}
	return elements, true
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("it is damaged: %s; %s", fmt.Sprintf(format, args...), remedy)
}

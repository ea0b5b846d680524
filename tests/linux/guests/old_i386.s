# With no PT_GNU_STACK, all that can be read can be run. It exits with 7, from code in its data, stack and heap.
	.globl	_start
_start:
	xor	%esi, %esi
	call	in_data
	push	$0xc302c683	# add $2, %esi; ret
	call	*%esp
	mov	$45, %eax	# brk
	xor	%ebx, %ebx
	int	$0x80
	mov	%eax, %edi
	lea	4(%eax), %ebx
	mov	$45, %eax
	int	$0x80
	movl	$0xc304c683, (%edi)
	call	*%edi
	mov	%esi, %ebx
	mov	$1, %eax	# exit
	int	$0x80

	.data
in_data:
	inc	%esi
	ret

#define BEGIN(name) .globl name; name:
#define END .byte 0

	.section .rodata
BEGIN(page_template)
	.incbin "report/page/page.html"
END
BEGIN(page_style)
	.incbin "report/page/page.css"
END
BEGIN(page_shared_script)
	.incbin "report/page/elements.js"
END
BEGIN(page_report_script)
	.incbin "report/page/findings.js"
	.incbin "report/page/timeline.js"
	.incbin "report/page/flames.js"
	.incbin "report/page/profile.js"
	.incbin "report/page/report.js"
END

	.section .note.GNU-stack, "", @progbits

#define BEGIN(name) .globl name; name:
#define END .byte 0

	.section .rodata
BEGIN(page_template)
	.incbin "analyse/report/page/page.html"
END
BEGIN(page_style)
	.incbin "analyse/report/page/page.css"
END
BEGIN(page_shared_script)
	.incbin "analyse/report/page/elements.js"
END
BEGIN(page_report_script)
	.incbin "analyse/report/page/findings.js"
	.incbin "analyse/report/page/timeline.js"
	.incbin "analyse/report/page/flames.js"
	.incbin "analyse/report/page/profile.js"
	.incbin "analyse/report/page/report.js"
END

	.section .note.GNU-stack, "", @progbits

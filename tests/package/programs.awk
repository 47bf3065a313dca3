# usage: awk -f programs.awk -v folder=FOLDER PAGE.md ...
# Writes each C block that has a main to FOLDER/PAGE-LINE.c, and the next text block of its page to
# FOLDER/PAGE-LINE.txt. It fails on a program without one.

function expect_no_program_waits() {
    if (waiting) {
        print waiting ".c has no text block with its output" >"/dev/stderr"
        failed = 1
    }
    waiting = ""
}

FNR == 1 { expect_no_program_waits() }
!inside && /^```/ { inside = 1; language = substr($0, 4); first_line = FNR; block = ""; next }
inside && $0 != "```" { block = block $0 "\n"; next }
inside {
    inside = 0
    if (language == "c" && block ~ /[ \n]main *\(/) {
        expect_no_program_waits()
        page = FILENAME
        gsub(/^.*\/|\.md$/, "", page)
        waiting = sprintf("%s/%s-%04d", folder, page, first_line)
        printf "%s", block >(waiting ".c")
    } else if (language == "text" && waiting) {
        printf "%s", block >(waiting ".txt")
        waiting = ""
    }
}
END { expect_no_program_waits(); exit failed }

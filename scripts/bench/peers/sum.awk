$1 "" != word { if (count) print word "\t" count; word = $1 ""; count = 0 }
{ count += $2 }
END { print word "\t" count }

"""The grammars of OpenQASM 2 and 3, for lark. A rule's name is that of the reader's method.

Each line that ends in `;`, `{` or `}` is a statement, so a block is several. The grammars see only
the kind of each token, and rules that both versions have give the same parts. Pragmas and
annotations arrive in quotes, from `syntax.without_comments`.
"""

_SHARED = r"""
    params: ("(" _list{NAME}? ")")? -> items
    arguments: ("(" _list{expression}? ")")? -> items
    operands: _list{operand}? -> items
    _list{item}: item ("," item)* ","?
    call: NAME arguments operands
    expression: value
    integer: NUMBER -> literal

    ?sum: product | sum SIGN product -> binary
    ?product: signed | product SCALE signed -> binary
    ?power: atom | atom POWER signed -> binary
    ?atom: NUMBER -> number
         | NAME -> name
         | NAME "(" _list{value} ")" -> function
         | "(" value ")"

    SIGN: "+" | "-"
    POWER: "**"
    COMPARISON: "<=" | ">=" | "<" | ">"
    EQUALITY: "==" | "!="
    NAME: /[A-Za-z]+/
    NUMBER: "0"
    STRING: "\"\""
    %ignore "\n"
"""

VERSION_2 = rf"""
    ?start: "OPENQASM" NUMBER ";" -> version
          | "include" STRING ";" -> include
          | "qreg" NAME size ";" -> qreg
          | "creg" NAME size ";" -> creg
          | "gate" NAME params names "{{" -> gate
          | "}}" -> end
          | "opaque" NAME params names ";" -> opaque
          | "barrier" operands ";" -> barrier
          | "#" STRING operands ";" -> pragma
          | "if" "(" test ")" action ";" -> if_
          | action ";"
          | ";" -> nothing

    ?action: call | "measure" operand "->" operand -> measure | "reset" operand -> reset
    names: _list{{NAME}} -> items
    ?size: "[" integer "]"
    operand: NAME [size]

    test: comparison -> expression
    comparison: bits (EQUALITY | COMPARISON) count -> binary
    bits: NAME -> name | NAME "[" count "]" -> element
    count: NUMBER -> number

    ?value: sum
    ?signed: power | SIGN signed -> unary
    SCALE: "*" | "/"
    {_SHARED}
"""

VERSION_3 = rf"""
    ?start: statement | "else" statement -> else_ | "}}" -> end
    ?statement: "OPENQASM" NUMBER ";" -> version
          | "include" STRING ";" -> include
          | "qreg" NAME [size] ";" -> qreg
          | "creg" NAME [size] ";" -> creg
          | "qubit" [size] NAME ";" -> qubit
          | "output"? "bit" [size] NAME ["=" (expression | measured)] ";" -> bit
          | "input" type NAME ";" -> input
          | "output"? type NAME ["=" expression] ";" -> variable
          | "const" type NAME "=" expression ";" -> constant
          | "let" NAME "=" joined ";" -> alias
          | "gate" NAME params names "{{" -> gate
          | "if" "(" expression ")" statement -> if_
          | "for" [type] NAME "in" ("[" span "]" | choice) statement -> for_
          | "switch" "(" expression ")" "{{" -> switch
          | "case" _list{{expression}} "{{" -> case
          | "default" "{{" -> case
          | "{{" -> block
          | "box" [size] "{{" -> box
          | "nop" operands ";" -> nop
          | "#" STRING operands ";" -> pragma
          | "@" STRING statement -> annotated
          | "delay" size operands ";" -> delay
          | "barrier" operands ";" -> barrier
          | "measure" operand ["->" operand] ";" -> measure
          | operand "=" measured ";" -> record
          | operand "=" NAME operand ";" -> record_by_name
          | operand (EQUALS | UPDATE) expression ";" -> assign
          | "reset" operand ";" -> reset
          | call ";"
          | modifiers call ";" -> modified
          | ";" -> nothing

    measured: "measure" operand -> first
    modifiers: (modifier "@")+ -> items
    modifier: MODIFIER ["(" expression ")"] -> items
    names: _list{{NAME}}? -> items
    type: TYPE [size] -> items
    ?size: "[" expression "]"
    joined: operand ("++" operand)* -> items
    operand: NAME ["[" (expression | span | choice) "]"] | HARDWARE -> hardware
    span: [expression] ":" [expression] [":" expression]
    choice: "{{" _list{{expression}} "}}"

    ?value: both | value OR both -> binary
    ?both: any | both AND any -> binary
    ?any: odd | any BIT_OR odd -> binary
    ?odd: all | odd BIT_XOR all -> binary
    ?all: equal | all BIT_AND equal -> binary
    ?equal: ordered | equal EQUALITY ordered -> binary
    ?ordered: shifted | ordered COMPARISON shifted -> binary
    ?shifted: sum | shifted SHIFT sum -> binary
    ?signed: power | (SIGN | NOT) signed -> unary

    SCALE: "*" | "/" | "%"
    OR: "||"
    AND: "&&"
    BIT_OR: "|"
    BIT_XOR: "^"
    BIT_AND: "&"
    SHIFT.2: "<<" | ">>"
    NOT: "!" | "~"
    EQUALS: "="
    UPDATE: "+="
    TYPE: "int"
    MODIFIER: "inv"
    HARDWARE: "$0"
    {_SHARED}
    %extend atom: NAME "[" value "]" -> element
         | NAME "[" value ":" value "]" -> element
         | TYPE ("[" value "]")? "(" value ")" -> cast
         | STRING -> number
         | NUMBER NAME -> duration
"""

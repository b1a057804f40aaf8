format: 1
byte_order: big
header_size: 16
length:   {offset: 0, size: 4, adjust: 0}
command:  {offset: 4, size: 4}
status:   {offset: 8, size: 4, replies_only: false}
id:       {offset: 12, size: 4, digits: false}
requests: {submit: 0x04, login: 0x02, ping: 0x15, logout: 0x06, known: [0x03]}
replies:  {set: 0x80000000}

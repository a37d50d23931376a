"""The English words that mention each COCO class. The lists are model-written.

They are not the lists of Rohrbach et al., so CHAIR values differ from published ones. Change
`SYNONYMS_VERSION` with any entry: it is part of the score's signature.
"""

SYNONYMS_VERSION = "model-written-v1"

# A class's own name and regular plurals are implied. The longest phrase at a position wins.
SYNONYMS = {
    "person": (
        "people, man, men, woman, women, boy, girl, child, children, kid, baby, toddler, infant, "
        "teen, teenager, adult, lady, guy, gentleman, gentlemen, male, female, someone, somebody, "
        "human, crowd, family, mother, mom, father, dad, son, daughter, bride, groom, player, "
        "athlete, batter, catcher, umpire, skier, snowboarder, surfer, skateboarder, skater, "
        "rider, biker, cyclist, bicyclist, motorcyclist, jockey, driver, passenger, pedestrian, "
        "tourist, spectator, student, worker, chef, farmer, vendor, customer, soldier, officer, "
        "policeman, policemen, fireman, firemen, firefighter, businessman, businessmen, cowboy"
    ),
    "bicycle": "bike",
    "car": "automobile, sedan, suv, van, minivan, jeep, taxi, cab, limousine",
    "motorcycle": "motorbike, motor bike, motor cycle, dirt bike, scooter, moped",
    "airplane": "plane, aeroplane, air plane, aircraft, airliner, jet, jetliner, biplane",
    "bus": "busses, minibus",
    "train": "locomotive, tram, streetcar, train car",
    "truck": "pickup, lorry, firetruck, fire engine",
    "boat": "ship, sailboat, motorboat, speedboat, rowboat, yacht, canoe, kayak, ferry, barge",
    "traffic light": "traffic signal, stop light, stoplight",
    "fire hydrant": "hydrant",
    "stop sign": "",
    "parking meter": "",
    "bench": "",
    "bird": (
        "duck, goose, geese, swan, gull, seagull, pigeon, parrot, owl, eagle, hawk, crow, "
        "sparrow, hummingbird, pelican, heron, flamingo, ostrich, peacock, penguin, rooster, hen"
    ),
    "cat": "kitten, kitty, tabby, feline",
    "dog": "puppy, pup, canine, poodle, terrier, bulldog, retriever, beagle, collie, pug, husky",
    "horse": "pony, foal, stallion, mare, horseback",
    "sheep": "lamb, ram, ewe",
    "cow": "cattle, bull, calf, calves, ox, oxen",
    "elephant": "",
    "bear": "grizzly, panda",
    "zebra": "",
    "giraffe": "",
    "backpack": "back pack, rucksack, knapsack",
    "umbrella": "parasol",
    "handbag": "hand bag, purse",
    "tie": "necktie, bowtie",
    "suitcase": "suit case, luggage, baggage, briefcase",
    "frisbee": "frisbe",
    "skis": "ski",
    "snowboard": "snow board",
    "sports ball": "ball",
    "kite": "",
    "baseball bat": "bat",
    "baseball glove": "mitt",
    "skateboard": "skate board",
    "surfboard": "surf board, boogie board",
    "tennis racket": "racket, racquet",
    "bottle": "",
    "wine glass": "wineglass, glass of wine, glasses of wine, goblet",
    "cup": "mug, teacup",
    "fork": "",
    "knife": "knives",
    "spoon": "",
    "bowl": "",
    "banana": "",
    "apple": "",
    "sandwich": "burger, hamburger, cheeseburger",
    "orange": "orange slice, tangerine",
    "broccoli": "",
    "carrot": "",
    "hot dog": "hotdog, chili dog",
    "pizza": "",
    "donut": "doughnut",
    "cake": "cupcake, cheesecake",
    "chair": "armchair, recliner, stool, highchair",
    "couch": "sofa, loveseat, love seat, futon",
    "potted plant": "houseplant, house plant",
    "bed": "mattress",
    "dining table": "table, desk",
    "toilet": "urinal, commode, toilet bowl",
    "tv": "television, monitor, computer monitor",
    "laptop": "computer, laptop computer, notebook computer, macbook",
    "mouse": "mice, computer mouse",
    "remote": "controller, wiimote",
    "keyboard": "computer keyboard",
    "cell phone": "phone, cellphone, smartphone, iphone",
    "microwave": "microwave oven",
    "oven": "stove, stovetop, toaster oven",
    "toaster": "",
    "sink": "",
    "refrigerator": "fridge, freezer",
    "book": "",
    "clock": "",
    "vase": "",
    "scissors": "scissor, shears",
    "teddy bear": "teddy, teddybear, stuffed bear, toy bear, stuffed animal",
    "hair drier": "hair dryer, hairdryer, blow dryer",
    "toothbrush": "tooth brush",
}

# Phrases that contain a class word but mention no object of that class.
NON_OBJECT_PHRASES = (
    "train track, train station, train platform, bus stop, bus station, toilet paper, ski slope, "
    "ski lift, ski pole, ski resort, jet ski, flower bed, truck bed, orange juice, "
    "ball game, ball park, mouse pad, dog park, bike lane, bike rack, table cloth"
)

# Directly before another class's word, these describe it: "baby elephant", "passenger train".
MODIFIERS = frozenset({"adult", "baby", "female", "male", "mother", "passenger"})

# The singular "orange" is usually the colour. It is the fruit at the end of a caption or before
# one of these words, unless it follows "in".
WORDS_AFTER_FRUIT = frozenset({"in", "on", "is", "next", "near", "sits", "sitting", "that", "with"})
